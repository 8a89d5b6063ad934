// The operations with which envoys and the dispatcher speak.
#pragma once

#include <memory>

#include "actors/operation_pool.hpp"

namespace troupe::actors {

/// A group of one, as operations need.
inline std::shared_ptr<const detail::group_state> group_of(protocols::peer_id peer) {
  return std::make_shared<const detail::group_state>(detail::group_state{nullptr, {peer, 1}, 0, 0});
}

/// An operation with the one member of `peer`, on `link`.
inline operation& make_transfer(const std::shared_ptr<const detail::group_state>& peer,
                                link_id link, operation::type kind, follow_up afterwards) {
  operation& op = make_operation(peer, {kind, 0});
  op.context = protocols::payload_context;
  op.link = link;
  op.priority = 0;
  op.add(afterwards);
  op.elaborate();
  return op;
}

/// One that sends `what`, holding `held`, and then frees itself.
inline operation& make_errand(const std::shared_ptr<const detail::group_state>& peer, link_id link,
                              const protocols::errand& what, buffer held = {}) {
  operation& op = make_transfer(peer, link, operation::type::errand, follow_up::release);
  op.more.errand = what;
  op.where = {held.data(), held.size()};
  op.more.held = std::move(held);
  return op;
}

/// The right that an access of this kind needs.
constexpr std::uint64_t right_for(operation::type kind) noexcept {
  if (kind == operation::type::put)
    return protocols::region_terms::write;
  return kind == operation::type::get ? protocols::region_terms::read
                                      : protocols::region_terms::atomic;
}

/// Does an atomic to the word at `place`, and returns what that held.
inline std::uint64_t apply_atomic(bool adds, std::byte* place, std::uint64_t operand,
                                  std::uint64_t expected) noexcept {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(place)};
  if (adds)
    return word.fetch_add(operand);
  word.compare_exchange_strong(expected, operand);
  return expected;
}

} // namespace troupe::actors
