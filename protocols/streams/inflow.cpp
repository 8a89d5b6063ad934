#include "protocols/streams/inflow.hpp"

namespace troupe::streams {

inflow::tagged_block inflow::choose() {
  if (how_ == balance::random)
    return std::next(waiting_.begin(), static_cast<std::ptrdiff_t>(random_() % waiting_.size()))
        ->second.front();
  const auto wrapped = [&](auto at) { return at != waiting_.end() ? at : waiting_.begin(); };
  const auto first = wrapped(waiting_.lower_bound(turn_));
  auto best = first;
  // A tie goes to the next in turn.
  if (how_ == balance::least_loaded || how_ == balance::by_key)
    for (auto each = wrapped(std::next(first)); each != first; each = wrapped(std::next(each)))
      if (how_ == balance::by_key ? each->second.front().key < best->second.front().key
                                  : each->second.size() > best->second.size())
        best = each;
  return best->second.front();
}

void inflow::take(const tagged_block& chosen) {
  const auto from = waiting_.find(chosen.input);
  from->second.pop_front();
  if (from->second.empty())
    waiting_.erase(from);
  turn_ = chosen.input + (how_ == balance::none ? 0 : 1);
}

} // namespace troupe::streams
