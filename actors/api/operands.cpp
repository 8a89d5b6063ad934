#include "actors/api/operands.hpp"

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/services/collective/operation.hpp"
#include "collectives/float_modes.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::actors {
namespace {

using detail::placement;

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_operands(fmt::format_string<Values...> text,
                                                            Values&&... values) {
  throw error{errc::invalid_argument, fmt::format(text, std::forward<Values>(values)...)};
}

bool apply_users_function(const reducer& self, std::byte* out, const std::byte* left,
                          const std::byte* right, std::size_t bytes) noexcept {
  auto& more = *static_cast<collective_extras*>(self.state);
  const users_code inside;
  const collectives::default_float_modes modes;
  try {
    more.function->apply(out, left, right, bytes);
    return true;
  } catch (const std::exception& failure) {
    more.thrown = fmt::format("its function has thrown: {}", failure.what());
  } catch (...) {
    more.thrown = "its function has thrown";
  }
  return false;
}

/// Checks the sizes of one call's buffers, and finds what of them this rank uses.
class operand_check {
public:
  operand_check(collective_operation& op, detail::operands& given) noexcept
      : op_{op}, call_{op.call}, given_{given}, in_{given.has_input ? given.in.where : op.where},
        ranks_{static_cast<std::uint64_t>(op.group->members.size)},
        rank_{static_cast<std::uint64_t>(op.group->rank)}, is_root_{op.group->rank == given.root} {}

  void run() {
    if (given_.how || given_.function != nullptr)
      take_operator();
    // Plain one-byte elements get no type code, and so agree with any type.
    if (call_.sign.how != 0 || given_.type.size > 1)
      call_.sign.type = collectives::type_code(given_.type);
    call_.input_bytes = in_.size;
    call_.output_bytes = op_.where.size;
    call_.sign.bytes = call_.bytes = measure();
    if ((call_.input_bytes != 0 && in_.base == nullptr && in_.form == nullptr) ||
        (call_.output_bytes != 0 && !has_memory(op_)))
      refuse_operands("a buffer is null");
    if (in_.form != nullptr || op_.where.form != nullptr) [[unlikely]]
      return pack();
    call_.input =
        call_.input_bytes != 0 ? in_.base + (given_.has_input ? 0 : own_offset_) : nullptr;
    call_.output = call_.output_bytes != 0 ? op_.where.base : nullptr;
    if (given_.has_input)
      check_overlap();
  }

private:
  void take_operator() {
    if (given_.how) {
      if (take_reduction(call_, given_.type, *given_.how))
        return;
      if (*given_.how <= reduction::bit_xor)
        refuse_operands("a bitwise operator needs integers");
      refuse_operands("there is no reduction {}", static_cast<int>(*given_.how));
    }
    call_.sign.how = given_.function->commutes ? protocols::signature::own_commutative_function
                                               : protocols::signature::own_function;
    call_.sign.element = given_.type.size;
    op_.add_details().function = std::move(given_.function);
    call_.combine = {apply_users_function, op_.details.get(), given_.type, std::nullopt};
  }

  /// Returns the size that goes in the signature.
  std::uint64_t measure() {
    using enum collective_kind;
    const std::uint64_t in = in_.size;
    const std::uint64_t out = op_.where.size;
    switch (call_.kind) {
    case broadcast:
      call_.input_bytes = 0;
      return out;
    case scatter:
    case scatterv:
      if (is_root_)
        divide("input", in, "output", out, given_.in_counts);
      else
        call_.input_bytes = 0;
      return call_.kind == scatter ? out : 0;
    case gather:
    case gatherv:
      if (is_root_)
        divide("output", out, "input", in, given_.out_counts);
      else
        call_.output_bytes = 0;
      return call_.kind == gather ? in : 0;
    case allgather:
      call_.input_bytes = given_.has_input ? in : block_of(out);
      divide("output", out, "input", call_.input_bytes, nullptr);
      return call_.input_bytes;
    case allgatherv:
      divide("output", out, "input", in, given_.out_counts);
      return out;
    case alltoallv:
      return measure_alltoallv();
    case reduce_scatter:
      divide("input", in, "output", out, given_.in_counts);
      return whole_elements(in);
    default:
      if (call_.kind == reduce && !is_root_)
        call_.output_bytes = 0;
      else if (in != out)
        refuse_operands("the input has {} bytes, but the output has {}", in, out);
      return call_.kind == alltoall ? block_of(in) : whole_elements(in);
    }
  }

  [[gnu::noinline]] std::uint64_t measure_alltoallv() {
    collective_extras& more = op_.add_details();
    more.offsets = offsets_of(*given_.in_counts, "input", in_.size);
    more.out_offsets = offsets_of(*given_.out_counts, "output", op_.where.size);
    if (own_block(more.offsets) != own_block(more.out_offsets))
      refuse_operands("this rank gives itself {} bytes, but takes {}", own_block(more.offsets),
                      own_block(more.out_offsets));
    return 0;
  }

  /// Only a layout with a declared element type can fail this; a container cannot.
  std::uint64_t whole_elements(std::uint64_t bytes) const {
    const std::uint32_t size = given_.type.size;
    if (bytes % size != 0)
      refuse_operands("{} bytes do not make whole elements of {}", bytes, size);
    return bytes;
  }

  std::uint64_t block_of(std::uint64_t bytes) const {
    if (bytes % (ranks_ * given_.type.size) != 0)
      refuse_operands("{} elements cannot be divided among {} ranks", bytes / given_.type.size,
                      ranks_);
    return bytes / ranks_;
  }

  std::uint64_t own_block(const std::vector<std::uint64_t>& offsets) const {
    return offsets[rank_ + 1] - offsets[rank_];
  }

  /// Checks that `whole` has a block for each rank, and that `part` is as long as this rank's.
  void divide(const char* whole, std::uint64_t whole_bytes, const char* part,
              std::uint64_t part_bytes, const counts* sizes) {
    if (sizes == nullptr) {
      if (whole_bytes != ranks_ * whole_elements(part_bytes))
        refuse_operands("the {} has {} bytes, but {} ranks with an {} of {} make {}", whole,
                        whole_bytes, ranks_, part, part_bytes, ranks_ * part_bytes);
      own_offset_ = rank_ * part_bytes;
      return;
    }
    const auto& offsets = op_.add_details().offsets = offsets_of(*sizes, whole, whole_bytes);
    if (own_block(offsets) != part_bytes)
      refuse_operands("the {} has {} bytes, but this rank's count makes {}", part, part_bytes,
                      own_block(offsets));
    own_offset_ = offsets[rank_];
    if (!collectives::has_root(call_.kind))
      call_.sign.counts = static_cast<std::uint32_t>(
          protocols::name_hash({reinterpret_cast<const char*>(offsets.data()),
                                offsets.size() * sizeof(std::uint64_t)}) |
          1);
  }

  [[gnu::noinline]] std::vector<std::uint64_t> offsets_of(const counts& sizes, const char* buffer,
                                                          std::uint64_t bytes) const {
    if (sizes.values().size() != ranks_)
      refuse_operands("the {} has {} counts, but the group has {} ranks", buffer,
                      sizes.values().size(), ranks_);
    const std::uint64_t elements = whole_elements(bytes) / given_.type.size;
    std::vector<std::uint64_t> offsets{0};
    absl::uint128 total = 0;
    for (const std::int64_t count : sizes.values()) {
      if (count < 0)
        refuse_operands("the count for rank {} is {}", offsets.size() - 1, count);
      total += static_cast<std::uint64_t>(count);
      offsets.push_back(absl::Uint128Low64(total) * given_.type.size);
    }
    if (total != elements)
      refuse_operands("the {} has {} elements, but its counts add up to {:.0f}", buffer, elements,
                      static_cast<double>(total));
    return offsets;
  }

  /// In place, the shorter buffer is this rank's block of the longer.
  void check_overlap() const {
    const auto in = reinterpret_cast<std::uintptr_t>(call_.input);
    const auto out = reinterpret_cast<std::uintptr_t>(call_.output);
    if (in + call_.input_bytes <= out || out + call_.output_bytes <= in)
      return;
    const bool in_place = call_.input_bytes == call_.output_bytes  ? in == out
                          : call_.input_bytes < call_.output_bytes ? in == out + own_offset_
                                                                   : out == in + own_offset_;
    if (!in_place ||
        (call_.kind == collective_kind::alltoallv && call_.input_bytes != call_.output_bytes))
      refuse_operands("the input and the output overlap, but not as they do in place");
  }

  /// Schedules and drivers work on contiguous bytes.
  [[gnu::noinline]] void pack() {
    collective_extras& more = op_.add_details();
    const bool broadcasts = call_.kind == collective_kind::broadcast;
    more.packed_input = buffer{broadcasts && is_root_ ? call_.output_bytes : call_.input_bytes};
    const auto gather = [&op = op_, in = in_, offset = given_.has_input ? 0 : own_offset_] {
      if (buffer& packed = op.details->packed_input; !packed.empty())
        in.gather(offset, packed);
      if (const detail::backing* const behind = detail::backing_of(in);
          behind != nullptr && behind->failure != nullptr)
        note_fault(op, staging_failure(behind->failure));
    };
    if (op_.more().awaits != nullptr)
      more.pack_input = gather;
    else
      gather();
    call_.input = more.packed_input.data();
    if (broadcasts && is_root_)
      call_.output = more.packed_input.data();
    else if (op_.where.form == nullptr)
      call_.output = op_.where.base;
    else
      call_.output = (more.packed_output = buffer{call_.output_bytes}).data();
  }

  collective_operation& op_;
  collective_call& call_;
  detail::operands& given_;
  const placement& in_;
  std::uint64_t ranks_;
  std::uint64_t rank_;
  bool is_root_;
  std::uint64_t own_offset_ = 0; ///< Of this rank's block.
};

} // namespace

void check_root(collective_operation& op) noexcept {
  if (!op.group->members.has_rank(op.call.root)) [[unlikely]]
    note_fault(op, no_such_rank(op.call.root, op.group->members.size));
}

void take_operands(collective_operation& op, detail::operands& given) noexcept {
  attach(op, std::move(given.out));
  op.detachable = op.detachable && given.in.detachable;
  if (given.in.owner != nullptr)
    op.add_details().input_owner = std::move(given.in.owner);
  try {
    operand_check{op, given}.run();
  } catch (const error& failure) {
    note_fault(op, {static_cast<errc>(failure.code().value()), failure.what()});
  } catch (const std::bad_alloc&) {
    note_fault(op, {errc::out_of_memory, "there is no memory to pack its data"});
  }
  check_root(op);
}

} // namespace troupe::actors
