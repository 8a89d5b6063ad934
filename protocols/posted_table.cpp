#include "protocols/posted_table.hpp"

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

queued* posted_table::take_among_wildcards(const match_key& message) noexcept {
  queued* oldest = exact_.chains.front(message);
  for (pattern_class& each : wildcards_) {
    queued* const first = each.chains.front(each.pattern.view(message));
    if (first != nullptr && (oldest == nullptr || first->order < oldest->order))
      oldest = first;
  }
  if (oldest != nullptr)
    remove(*oldest);
  return oldest;
}

queued* posted_table::take_oldest(const match_key& message) noexcept {
  queued* oldest = in_order_.front();
  while (oldest != nullptr && match_pattern::of(*oldest).view(message) != key_of(*oldest))
    oldest = queue::after(*oldest);
  if (oldest != nullptr)
    in_order_.erase(*oldest);
  return oldest;
}

void posted_table::remove(queued& receive) noexcept {
  if (linear_)
    return in_order_.erase(receive);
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
