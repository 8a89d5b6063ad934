#pragma once

#include <troupe/collective.hpp>

#include "actors/runtime/operation.hpp"
#include "actors/services/collective/operation.hpp"
#include "collectives/kernels.hpp"
#include "collectives/signature.hpp"

namespace troupe::actors {

/// Returns false if there is no such operator for the type.
inline bool take_reduction(collective_call& call, element_type type, reduction how) noexcept {
  call.sign.how = static_cast<std::uint8_t>(static_cast<int>(how) + 1);
  call.combine = {collectives::kernel_for(type, how), nullptr, type, how};
  return call.combine.function != nullptr;
}

/// Gives a collective its buffers, its operator and its signature. If they do not go together, it
/// notes a fault: the call must take its turn even so, to fail on the other ranks too.
void take_operands(collective_operation& op, detail::operands& given) noexcept;

/// The fast path of `take_operands`. If it returns false, call that to find any fault.
template <collective_kind Kind>
bool take_plain_operands(collective_operation& op, const detail::plain_operands& given) noexcept {
  const auto in = reinterpret_cast<std::uintptr_t>(given.in.data());
  const auto out = reinterpret_cast<std::uintptr_t>(given.out.data());
  const std::size_t bytes = given.out.size();
  collective_call& call = op.call;
  call.bytes = bytes;
  if constexpr (Kind == collective_kind::broadcast) {
    if (out == 0 || !op.group->members.has_rank(given.root))
      return false;
  } else {
    if (given.in.size() != bytes || in == 0 || out == 0 ||
        (in != out && in < out + bytes && out < in + bytes))
      return false;
    call.input = given.in.data();
    call.input_bytes = bytes;
  }

  if constexpr (Kind == collective_kind::alltoall) {
    const auto ranks = static_cast<std::size_t>(op.group->members.size);
    if (bytes % (ranks * given.type.size) != 0)
      return false;
    call.bytes = bytes / ranks;
  }
  if constexpr (Kind == collective_kind::allreduce)
    if (!take_reduction(call, given.type, given.how))
      return false;
  if (Kind == collective_kind::allreduce || given.type.size > 1)
    call.sign.type = collectives::type_code(given.type);
  call.sign.bytes = call.bytes;
  call.output = const_cast<std::byte*>(given.out.data());
  call.output_bytes = bytes;
  op.detachable = false;
  return true;
}

/// Notes a fault unless the call's root is a rank.
void check_root(collective_operation& op) noexcept;

} // namespace troupe::actors
