#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "protocols/match_key.hpp"
#include "protocols/queued.hpp"

namespace troupe::protocols {

/// Receives that wait for a message. An arrival costs one look-up for each pattern in use,
/// however many receives there are.
class posted_table {
public:
  /// If `linear`, it keeps one queue, and an arrival searches that.
  explicit posted_table(bool linear = false) noexcept : linear_{linear} {}

  bool empty() const noexcept {
    return exact_.count == 0 && wildcards_.empty() && in_order_.empty();
  }

  void add(queued& receive) {
    receive.order = next_order_++;
    if (linear_) [[unlikely]]
      return in_order_.push_back(receive);
    pattern_class& into = class_of(receive);
    into.chains.obtain(key_of(receive)).push_back(receive);
    ++into.count;
  }

  /// Removes and returns the oldest receive that accepts `message`, if there is one.
  queued* take(const match_key& message) noexcept {
    if (!wildcards_.empty() || linear_) [[unlikely]]
      return linear_ ? take_oldest(message) : take_among_wildcards(message);
    queued* oldest = nullptr;
    exact_.chains.update(message, [&](queue& chain) {
      oldest = chain.front();
      chain.erase(*oldest);
      --exact_.count;
    });
    return oldest;
  }

  void remove(queued& receive) noexcept;

  /// Oldest first.
  std::vector<queued*> all() const;

  /// Removes and returns the receives for which `doomed` holds, oldest first.
  template <class Predicate>
  std::vector<queued*> take_if(Predicate doomed) {
    std::vector<queued*> taken = all();
    std::erase_if(taken, [&](queued* receive) { return !doomed(*receive); });
    for (queued* receive : taken)
      remove(*receive);
    return taken;
  }

private:
  struct pattern_class {
    match_pattern pattern{whole_tag, false};
    std::size_t count = 0;
    keyed_chains<queue> chains = {};
  };

  pattern_class& class_of(const queued& receive) {
    const auto pattern = match_pattern::of(receive);
    return pattern == exact_.pattern ? exact_ : wildcard_class(pattern);
  }

  pattern_class& wildcard_class(match_pattern pattern);
  queued* take_among_wildcards(const match_key& message) noexcept;
  queued* take_oldest(const match_key& message) noexcept;

  bool linear_;
  queue in_order_;
  pattern_class exact_;
  std::vector<pattern_class> wildcards_; ///< Only those with receives.
  std::vector<pattern_class> spare_;     ///< Emptied classes, kept for their memory.
  std::uint64_t next_order_ = 0;
};

} // namespace troupe::protocols
