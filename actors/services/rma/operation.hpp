#pragma once

#include <atomic>

#include "actors/transport/service.hpp"
#include "protocols/rma/access.hpp"
#include "protocols/rma/header.hpp"

namespace troupe::actors {

/// An active message, a remote call, an access or an exposed region. Its origin has it sent as a
/// control message, or as the send or the receive of its own payload.
struct rma_operation : transfer {
  enum class action : std::uint8_t {
    active,
    rpc,
    put,
    get,
    fetch_add,
    compare_swap,
    flush,
    expose
  };

  std::string describe() const override;
  operation_traits traits() const noexcept override;
  std::optional<ordering_domain> domain() const noexcept override;
  operation& duplicate(std::span<const std::byte> memory) const override;

  bool is_message() const noexcept { return what == action::active || what == action::rpc; }
  bool names_region() const noexcept {
    return !is_message() && what != action::flush && what != action::expose;
  }

  /// The right that an access needs.
  static std::uint64_t right_for(action what) noexcept {
    if (what == action::put)
      return protocols::region_terms::write;
    return what == action::get ? protocols::region_terms::read : protocols::region_terms::atomic;
  }

  /// The message that asks the target for an access which it must answer, or whose payload follows.
  protocols::rma_kind access_kind(std::uint64_t most_held) const noexcept;

  // Each action sets the fields that it needs.
  action what;
  std::uint64_t handler; ///< A key; or 0 for an access without a signal.
  std::uint64_t region;  ///< Its secret.
  std::uint64_t offset;
  std::uint64_t operand;
  std::uint64_t expected;
  std::uint64_t terms;  ///< On which a region is exposed.
  remembered_name name; ///< Of the handler.
};

inline rma_operation& rma_of(operation& op) noexcept {
  return static_cast<rma_operation&>(op);
}

inline rma_operation& make_rma(const std::shared_ptr<const detail::group_state>& group,
                               rma_operation::action what, int rank = any_source,
                               std::uint64_t tag = 0, std::span<const std::byte> borrowed = {}) {
  auto& op = make_operation<rma_operation>(group, {operation::type::service, rank, tag, borrowed});
  op.what = what;
  op.priority = 0;
  return op;
}

/// Has `op` leave as the control message `what`, which holds its memory.
inline void frame_as(transfer& op, service_id service, const protocols::rma_header& what) noexcept {
  op.framed = operation::framing::control;
  op.head.set(service, {protocols::first_word_of(what), what.tag}, protocols::fixed_part_of(what));
}

/// A control message that says `what` and holds `held`, for the track of `to`.
transfer& make_rma_message(const service_context& transport, const route& to,
                           const protocols::rma_header& what, buffer held = {});

/// A control message of one-sided operations that has been checked.
struct rma_arrived {
  link_id link;
  control_words words;
  std::span<const std::byte> body;
};

} // namespace troupe::actors
