#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "protocols/queued.hpp"

namespace troupe::protocols {

/// Holds one track's backlog, and decides which send leaves next and what shares its packet.
class strategy {
public:
  virtual ~strategy() = default;

  virtual void add(queued& send) = 0;

  /// All sends that are added this way keep their order, whatever their tags.
  virtual void add_in_order(queued& send) { add(send); }

  /// The send that leaves next, if any waits.
  virtual queued* next() noexcept = 0;

  virtual void remove(queued& send) noexcept = 0;

  /// Calls `visit` with every send. It must not remove any.
  virtual void for_each(absl::FunctionRef<void(queued&)> visit) const = 0;

  /// Whether a packet may hold more than one item.
  virtual bool aggregates() const noexcept = 0;
};

/// The names that `make_strategy` knows.
std::vector<std::string_view> strategy_names();

std::unique_ptr<strategy> make_strategy(std::string_view name);

} // namespace troupe::protocols
