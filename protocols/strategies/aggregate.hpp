#pragma once

#include "protocols/strategies/fifo.hpp"

namespace troupe::protocols {

/// Sends leave in the order posted, as many to a packet as fit.
class aggregate_strategy final : public fifo_strategy {
public:
  bool aggregates() const noexcept override { return true; }
};

} // namespace troupe::protocols
