#pragma once

#include <cstdint>
#include <utility>

#include <absl/container/btree_map.h>

#include "protocols/match_key.hpp"
#include "protocols/strategy.hpp"

namespace troupe::protocols {

/// The most urgent send leaves first, but after the older ones with its tag.
class priority_strategy final : public strategy {
public:
  void add(queued& send) override { enter(send, false); }
  void add_in_order(queued& send) override { enter(send, true); }

  queued* next() noexcept override {
    return by_urgency_.empty() ? nullptr : by_tag_.front(chain_of(*by_urgency_.begin()->second));
  }

  void remove(queued& send) noexcept override {
    by_tag_.update(chain_of(send), [&](queue& same_tag) { same_tag.erase(send); });
    by_urgency_.erase(urgency_of(send));
  }

  bool aggregates() const noexcept override { return true; }

  void for_each(absl::FunctionRef<void(queued&)> visit) const override {
    for (const auto& each : by_urgency_)
      visit(*each.second);
  }

private:
  using urgency = std::pair<std::int64_t, std::uint64_t>;

  static urgency urgency_of(const queued& send) noexcept {
    return {-std::int64_t{send.priority}, send.order};
  }

  /// The sends of `add_in_order` have an odd `order`, and share one chain. Its key has `any_link`,
  /// which no send's own key has.
  static match_key chain_of(const queued& send) noexcept {
    return send.order % 2 != 0 ? match_key{0, 0, any_link} : key_of(send);
  }

  void enter(queued& send, bool is_in_order) {
    send.order = 2 * next_order_++ + (is_in_order ? 1 : 0);
    by_tag_.obtain(chain_of(send)).push_back(send);
    by_urgency_.emplace(urgency_of(send), &send);
  }

  keyed_chains<queue> by_tag_;
  absl::btree_map<urgency, queued*> by_urgency_;
  std::uint64_t next_order_ = 0;
};

} // namespace troupe::protocols
