#pragma once

#include <cstdint>

#include "actors/runtime/operation_pool.hpp"

namespace troupe::actors {

struct stream_operation : operation {
  enum class action : std::uint8_t {
    write,
    reserve,
    room,
    flush,
    close,
    list_lost, ///< Lists the lost readers.
    borrow,
    read,
    find, ///< Looks for an open stream on other nodes.
  };

  std::string describe() const override;
  operation_traits traits() const noexcept override {
    return {.takes_something = what == action::reserve || is_for_inputs()};
  }

  bool is_for_inputs() const noexcept { return what == action::borrow || what == action::read; }

  action what;
  bool waits;           ///< If not, the call is cancelled unless it can finish at once.
  std::uint64_t stream; ///< The stream's id, except in a `find`.
  remembered_name name;
};

inline stream_operation& stream_call_of(operation& op) noexcept {
  return static_cast<stream_operation&>(op);
}

inline stream_operation& make_stream_call(const std::shared_ptr<const detail::group_state>& world,
                                          stream_operation::action what, std::uint64_t stream,
                                          handler_name name) {
  auto& op = make_operation<stream_operation>(world, {.tag = any_tag});
  op.what = what;
  op.waits = true;
  op.stream = stream;
  op.name.set(name);
  return op;
}

} // namespace troupe::actors
