#include "protocols/posted_table.hpp"

#include <utility>

namespace troupe::protocols {

posted_table::pattern_class& posted_table::wildcard_class(match_pattern pattern) {
  const auto found = std::ranges::find(wildcards_, pattern, &pattern_class::pattern);
  if (found != wildcards_.end())
    return *found;
  if (spare_.empty())
    spare_.emplace_back();
  pattern_class& added = wildcards_.emplace_back(std::move(spare_.back()));
  spare_.pop_back();
  added.pattern = pattern;
  return added;
}

queued* posted_table::take_indexed(const match_key& message) noexcept {
  queued* oldest = nullptr;
  if (wildcards_.empty()) {
    exact_.chains.update(message, [&](queue& chain) {
      oldest = chain.front();
      chain.pop_front();
      --exact_.count;
      --indexed_;
    });
    return oldest;
  }
  oldest = exact_.chains.front(message);
  for (pattern_class& each : wildcards_) {
    queued* const first = each.chains.front(each.pattern.view(message));
    if (first != nullptr && (oldest == nullptr || first->order < oldest->order))
      oldest = first;
  }
  if (oldest != nullptr)
    remove(*oldest);
  return oldest;
}

[[gnu::flatten]] queued* posted_table::search(match_key message) {
  if (queued* const indexed = indexed_ != 0 ? take_indexed(message) : nullptr)
    return indexed;
  queued* next = in_order_.front();
  while (next != nullptr && !accepts(*next, message)) {
    queued& passed = *std::exchange(next, queue::after(*next));
    if (linear_)
      continue;
    pattern_class& into = class_of(passed);
    queue& chain = into.chains.obtain(key_of(passed));
    in_order_.pop_front();
    chain.push_back(passed);
    ++into.count;
    ++indexed_;
  }
  if (next != nullptr)
    in_order_.erase(*next);
  return next;
}

void posted_table::remove(queued& receive) noexcept {
  if (!in_order_.empty() && receive.order >= in_order_.front()->order)
    return in_order_.erase(receive);
  --indexed_;
  pattern_class& from = class_of(receive);
  from.chains.update(key_of(receive), [&](queue& chain) { chain.erase(receive); });
  if (--from.count == 0 && &from != &exact_) {
    const auto emptied = wildcards_.begin() + (&from - wildcards_.data());
    spare_.push_back(std::move(*emptied));
    wildcards_.erase(emptied);
  }
}

std::vector<queued*> posted_table::all() const {
  std::vector<queued*> receives;
  const auto collect = [&](const queue& chain) {
    for (queued* receive = chain.front(); receive != nullptr; receive = queue::after(*receive))
      receives.push_back(receive);
  };
  collect(in_order_);
  exact_.chains.for_each(collect);
  for (const pattern_class& each : wildcards_)
    each.chains.for_each(collect);
  std::ranges::sort(receives, {}, &queued::order);
  return receives;
}

} // namespace troupe::protocols
