#include "protocols/posted_table.hpp"

namespace troupe::protocols {

/// Consecutive tags get consecutive buckets, which neither collide nor miss the cache.
queue& posted_table::bucket_of(const match_key& key) noexcept {
  const std::uint64_t mask = buckets_.size() - 1;
  return buckets_[(mix({key.context, key.tag & ~mask, key.link}) + key.tag) & mask];
}

void posted_table::grow_index() {
  std::vector<queue> old(std::max<std::size_t>(16, 4 * buckets_.size()));
  old.swap(buckets_);
  // The receives of one key stay in order, and only those are compared.
  for (queue& bucket : old)
    while (queued* const receive = bucket.front()) {
      bucket.pop_front();
      bucket_of(key_of(*receive)).push_back(*receive);
    }
}

void posted_table::index_oldest_in_order() {
  queued& receive = *in_order_.front();
  if (indexed_ == buckets_.size())
    grow_index();
  const auto pattern = match_pattern::of(receive);
  const auto known = std::ranges::find(patterns_, pattern, &pattern_count::pattern);
  if (known != patterns_.end())
    ++known->receives;
  else
    patterns_.push_back({pattern, 1});
  in_order_.pop_front();
  receive.order = next_order_++;
  bucket_of(key_of(receive)).push_back(receive);
  ++indexed_;
}

queued* posted_table::find_indexed(const match_key& message) noexcept {
  queued* oldest = nullptr;
  for (const pattern_count& each : patterns_) {
    const match_key key = each.pattern.view(message);
    queued* first = bucket_of(key).front();
    while (first != nullptr && (key_of(*first) != key || first->mask != each.pattern.mask))
      first = queue::after(*first);
    if (first != nullptr && (oldest == nullptr || first->order < oldest->order))
      oldest = first;
  }
  return oldest;
}

[[gnu::flatten]] queued* posted_table::search(match_key message) {
  if (queued* const indexed = find_indexed(message)) {
    remove(*indexed);
    return indexed;
  }
  queued* next = in_order_.front();
  while (next != nullptr && !accepts(*next, message)) {
    next = queue::after(*next);
    if (!linear_)
      index_oldest_in_order();
  }
  if (next != nullptr)
    in_order_.erase(*next);
  return next;
}

void posted_table::remove(queued& receive) noexcept {
  if (receive.order == not_indexed)
    return in_order_.erase(receive);
  --indexed_;
  bucket_of(key_of(receive)).erase(receive);
  const auto its =
      std::ranges::find(patterns_, match_pattern::of(receive), &pattern_count::pattern);
  if (--its->receives == 0)
    patterns_.erase(its);
}

std::vector<queued*> posted_table::all() const {
  std::vector<queued*> receives;
  const auto collect = [&](const queue& chain) {
    for (queued* receive = chain.front(); receive != nullptr; receive = queue::after(*receive))
      receives.push_back(receive);
  };
  if (indexed_ != 0)
    std::ranges::for_each(buckets_, collect);
  std::ranges::sort(receives, {}, &queued::order);
  collect(in_order_);
  return receives;
}

} // namespace troupe::protocols
