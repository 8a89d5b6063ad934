#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "protocols/match_key.hpp"
#include "protocols/queued.hpp"

namespace troupe::protocols {

/// Receives that wait for a message. Those that are matched in the order of their posts only pass
/// through a queue. One that is overtaken moves to an index, where an arrival costs one look-up for
/// each pattern in use, however many receives there are.
class posted_table {
public:
  /// If `linear`, it keeps no index, and an arrival searches the queue.
  explicit posted_table(bool linear = false) noexcept : linear_{linear} {}

  bool empty() const noexcept { return indexed_ == 0 && in_order_.empty(); }
  std::size_t indexed() const noexcept { return indexed_; }

  bool has_only(queued& receive) const noexcept {
    return indexed_ == 0 && in_order_.front() == &receive && queue::after(receive) == nullptr;
  }

  void add(queued& receive) noexcept {
    receive.order = not_indexed;
    in_order_.push_back(receive);
  }

  /// Unless some are `indexed`, this is the oldest of all.
  queued* oldest_in_order() const noexcept { return in_order_.front(); }
  void take_oldest_in_order() noexcept { in_order_.pop_front(); }

  /// Takes all that are before `first` in order, or all if that is null. It does not touch them.
  void take_in_order_until(queued* first) noexcept { in_order_.restart_at(first); }

  /// The oldest receive that accepts `message`, if that is `indexed`.
  queued* find_indexed(const match_key& message) noexcept;

  /// Removes and returns the oldest receive that accepts `message`, if there is one.
  queued* take(const match_key& message) {
    queued* const first = in_order_.front();
    if (indexed_ == 0 && first != nullptr && accepts(*first, message)) [[likely]] {
      in_order_.pop_front();
      return first;
    }
    return empty() ? nullptr : search(message);
  }

  void remove(queued& receive) noexcept;

  /// Oldest first.
  std::vector<queued*> all() const;

  /// Removes and returns the receives for which `is_taken` holds, oldest first.
  template <class Predicate>
  std::vector<queued*> take_if(Predicate is_taken) {
    std::vector<queued*> taken = all();
    std::erase_if(taken, [&](queued* receive) { return !is_taken(*receive); });
    for (queued* receive : taken)
      remove(*receive);
    return taken;
  }

private:
  /// The `order` of a receive in the queue, which is younger than any in the index.
  static constexpr std::uint64_t not_indexed = ~std::uint64_t{0};

  struct pattern_count {
    match_pattern pattern;
    std::size_t receives;
  };

  queue& bucket_of(const match_key& key) noexcept;
  void index_oldest_in_order();
  [[gnu::noinline]] void grow_index();
  [[gnu::noinline]] queued* search(match_key message);

  bool linear_;
  queue in_order_; ///< All are younger than those in the index.
  std::size_t indexed_ = 0;
  std::vector<queue> buckets_;          ///< Their number is a power of two.
  std::vector<pattern_count> patterns_; ///< Those of the receives in the index.
  std::uint64_t next_order_ = 0;
};

} // namespace troupe::protocols
