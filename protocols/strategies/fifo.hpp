#pragma once

#include "protocols/strategy.hpp"

namespace troupe::protocols {

/// Sends leave in the order posted, one to a packet.
class fifo_strategy : public strategy {
public:
  void add(queued& send) final { backlog_.push_back(send); }
  queued* next() noexcept final { return backlog_.front(); }
  void remove(queued& send) noexcept final { backlog_.erase(send); }
  bool aggregates() const noexcept override { return false; }

  void for_each(absl::FunctionRef<void(queued&)> visit) const final {
    for (queued* each = backlog_.front(); each != nullptr; each = queue::after(*each))
      visit(*each);
  }

private:
  queue backlog_;
};

} // namespace troupe::protocols
