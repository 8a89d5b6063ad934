#pragma once

#include <utility>

#include <troupe/collective.hpp>

#include "actors/runtime/operation.hpp"
#include "actors/services/collective/operation.hpp"
#include "collectives/buffer_sizes.hpp"
#include "collectives/kernels.hpp"
#include "collectives/signature.hpp"

namespace troupe::actors {

/// Returns false if there is no such operator for the type.
inline bool take_reduction(collective_call& call, element_type type, reduction how) noexcept {
  call.sign.how = static_cast<std::uint8_t>(static_cast<int>(how) + 1);
  // Caches the kernel, since a pooled operation mostly has the same operator as the last time.
  if (const auto name = static_cast<std::uint64_t>(type.size) << 16 |
                        static_cast<unsigned>(type.kind) << 8 | call.sign.how;
      std::exchange(call.kernel_name, name) != name)
    call.kernel = collectives::kernel_for(type, how);
  // Field by field, since the copy of a temporary would stall on its narrow stores.
  call.combine.function = call.kernel;
  call.combine.state = nullptr;
  call.combine.type = type;
  call.combine.builtin = how;
  return call.combine.function != nullptr;
}

/// Gives a collective its buffers, its operator and its signature. If they do not go together, it
/// notes a fault: the call must take its turn even so, to fail on the other ranks too.
void take_operands(collective_operation& op, detail::operands& given,
                   gpu_stream stream = {}) noexcept;

inline bool overlap_wrongly(std::span<const std::byte> in, std::span<const std::byte> out,
                            bool may_coincide) noexcept {
  const auto from = reinterpret_cast<std::uintptr_t>(in.data());
  const auto to = reinterpret_cast<std::uintptr_t>(out.data());
  return from < to + out.size() && to < from + in.size() && (from != to || !may_coincide);
}

/// The bytes that one rank sends to another in a call whose buffers have these sizes.
template <collective_kind Kind>
std::size_t plain_block(std::size_t in, std::size_t out, std::size_t ranks,
                        std::size_t element) noexcept {
  using enum collective_kind;
  if constexpr (Kind == allgather || Kind == alltoall)
    return out / (ranks * element) * element;
  return Kind == gather || Kind == reduce || Kind == exscan ? in : out;
}

template <collective_kind Kind>
bool has_result(int rank, bool is_root) noexcept {
  using enum collective_kind;
  return Kind == exscan ? rank != 0 : (Kind != gather && Kind != reduce) || is_root;
}

/// The fast path of `take_operands`. If it returns false, call that to find any fault.
template <collective_kind Kind>
bool take_plain_operands(collective_operation& op, const detail::plain_operands& given) noexcept {
  using enum collective_kind;
  constexpr bool deals = collectives::deals(Kind);
  constexpr bool gathers = Kind == gather || Kind == allgather || Kind == alltoall;
  const detail::group_state& group = *op.group;
  const auto ranks = static_cast<std::size_t>(group.members.size);
  const bool is_root = group.rank == given.root;
  const bool uses_in = Kind != broadcast && (Kind != scatter || is_root);
  const bool uses_out = has_result<Kind>(group.rank, is_root);
  std::span<const std::byte> in = uses_in ? given.in : std::span<const std::byte>{};
  const std::span<const std::byte> out = uses_out ? given.out : std::span<const std::byte>{};
  const bool is_own_block = Kind == allgather && !given.has_input;

  if (collectives::is_reduction(Kind) && given.type.size == 0)
    return false;
  const std::size_t block = plain_block<Kind>(in.size(), out.size(), ranks, given.type.size);
  if (is_own_block)
    in = in.subspan(block * static_cast<std::size_t>(group.rank), block);
  const auto holds = [&](std::span<const std::byte> buffer, bool has_all) {
    return buffer.data() != nullptr && buffer.size() == (has_all ? ranks * block : block);
  };
  if ((uses_in && !holds(in, deals)) || (uses_out && !holds(out, gathers)) ||
      !group.members.has_rank(given.root) || ((deals || gathers) && block % given.type.size != 0) ||
      (collectives::is_reduction(Kind) && (block & (given.type.size - 1)) != 0) ||
      (!is_own_block && overlap_wrongly(in, out, deals == gathers)))
    return false;

  collective_call& call = op.call;
  if (collectives::is_reduction(Kind) && !take_reduction(call, given.type, given.how))
    return false;
  if (collectives::is_reduction(Kind) || given.type.size > 1)
    call.sign.type = collectives::type_code(given.type);
  call.sign.bytes = call.bytes = Kind == reduce_scatter ? in.size() : block;
  call.input = in.data();
  call.input_bytes = in.size();
  call.output = const_cast<std::byte*>(out.data());
  call.output_bytes = out.size();
  op.detachable = false;
  return true;
}

inline bool is_null(std::span<const std::byte> buffer) noexcept {
  return buffer.data() == nullptr && !buffer.empty();
}

inline const std::byte* start_of(std::span<const std::byte> buffer) noexcept {
  return buffer.empty() ? nullptr : buffer.data();
}

/// Fills `offsets`, if `sizes` divide all of `bytes` into blocks that follow one another.
inline bool divide_plainly(const counts& sizes, std::size_t element, std::size_t bytes,
                           std::span<std::uint64_t> offsets) noexcept {
  if (sizes.starts() || sizes.values().size() + 1 != offsets.size())
    return false;
  std::uint64_t end = offsets[0] = 0;
  for (std::size_t rank = 0; const std::int64_t count : sizes.values()) {
    std::uint64_t block = 0;
    if (__builtin_mul_overflow(count, element, &block) || block > bytes - end)
      return false;
    offsets[++rank] = end += block;
  }
  return end == bytes;
}

/// As `take_plain_operands`, for the kinds with counts. Its buffers must not overlap at all.
template <collective_kind Kind>
bool take_counted_operands(collective_operation& op, const detail::plain_operands& given) noexcept {
  using enum collective_kind;
  const detail::group_state& group = *op.group;
  const bool has_all = !collectives::has_root(Kind) || group.rank == given.root;
  const bool divides_in = has_all && (Kind == scatterv || Kind == alltoallv);
  const bool divides_out = has_all && Kind != scatterv;
  const auto in = has_all || Kind == gatherv ? given.in : std::span<const std::byte>{};
  const auto out = has_all || Kind == scatterv ? given.out : std::span<const std::byte>{};
  const std::size_t bounds = static_cast<std::size_t>(group.members.size) + 1;
  // The slow path makes the room, which the pooled operation keeps.
  if (!given.has_input || !group.members.has_rank(given.root) || given.type.size == 0 ||
      (has_all && op.offset_room.size() < (Kind == alltoallv ? 2 : 1) * bounds) || is_null(in) ||
      is_null(out) || overlap_wrongly(in, out, false))
    return false;
  const auto in_offsets = std::span{op.offset_room}.first(divides_in ? bounds : 0);
  const auto out_offsets = std::span{op.offset_room}.last(divides_out ? bounds : 0);
  const auto own_block = [rank = static_cast<std::size_t>(group.rank)](
                             std::span<const std::uint64_t> offsets, std::size_t whole) {
    return offsets.empty() ? whole : offsets[rank + 1] - offsets[rank];
  };
  if ((divides_in && !divide_plainly(*given.in_counts, given.type.size, in.size(), in_offsets)) ||
      (divides_out &&
       !divide_plainly(*given.out_counts, given.type.size, out.size(), out_offsets)) ||
      (has_all && own_block(in_offsets, in.size()) != own_block(out_offsets, out.size())))
    return false;

  collective_call& call = op.call;
  if (given.type.size > 1)
    call.sign.type = collectives::type_code(given.type);
  if (Kind == allgatherv) {
    call.sign.bytes = call.bytes = out.size();
    call.sign.counts = collectives::hash_of_offsets(out_offsets);
  }
  call.input = start_of(in);
  call.input_bytes = in.size();
  call.input_offsets = in_offsets;
  call.output = const_cast<std::byte*>(start_of(out));
  call.output_bytes = out.size();
  call.output_offsets = out_offsets;
  op.detachable = false;
  return true;
}

/// Notes a fault unless the call's root is a rank.
void check_root(collective_operation& op) noexcept;

} // namespace troupe::actors
