#include "actors/api/operands.hpp"

#include <fmt/format.h>

#include "actors/api/device_operands.hpp"
#include "actors/api/posting.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/services/collective/operation.hpp"
#include "collectives/buffer_sizes.hpp"
#include "collectives/float_modes.hpp"

namespace troupe::actors {
namespace {

using collectives::refuse_operands;
using detail::placement;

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

/// Gives one call its operator, and the parts of its buffers that this rank uses.
class operand_check {
public:
  operand_check(collective_operation& op, detail::operands& given, gpu_stream stream) noexcept
      : op_{op}, call_{op.call}, given_{given}, stream_{stream},
        in_{given.has_input ? given.in.where : op.where}, is_root_{op.group->rank == given.root} {}

  void run() {
    if (given_.how || given_.function != nullptr)
      take_operator();
    // Plain one-byte elements get no type code, and so agree with any type.
    if (call_.sign.how != 0 || given_.type.size > 1)
      call_.sign.type = collectives::type_code(given_.type);
    if (is_root_ || !collectives::has_root(call_.kind)) {
      displace(given_.in.where, given_.in_counts);
      displace(op_.where, given_.out_counts);
    }
    const collectives::used_sizes used = take_sizes();
    if ((call_.input_bytes != 0 && in_.base == nullptr && in_.form == nullptr) ||
        (call_.output_bytes != 0 && !has_memory(op_)))
      refuse_operands("a buffer is null");
    if (in_.form != nullptr || op_.where.form != nullptr) [[unlikely]]
      return pack(used);
    call_.input =
        call_.input_bytes != 0 ? in_.base + (given_.has_input ? 0 : used.own_offset) : nullptr;
    call_.output = call_.output_bytes != 0 ? op_.where.base : nullptr;
    if (given_.has_input)
      check_overlap(used);
    // In place, an incoming block may overwrite an outgoing one that has not left yet.
    if (call_.kind == collective_kind::alltoallv && call_.input == call_.output &&
        call_.input != nullptr)
      pack(used);
  }

private:
  void check_overlap(const collectives::used_sizes& used) const {
    collectives::check_overlap(call_.kind, used, reinterpret_cast<std::uintptr_t>(call_.input),
                               reinterpret_cast<std::uintptr_t>(call_.output));
  }

  /// Narrows a buffer to the blocks that `sizes` has placed in it.
  void displace(placement& whole, const counts* sizes) {
    if (sizes != nullptr && sizes->starts())
      displace(whole, sizes, *sizes->starts());
  }

  [[gnu::noinline]] void displace(placement& whole, const counts* sizes,
                                  const std::vector<std::int64_t>& starts) {
    if (starts.size() != sizes->values().size())
      refuse_operands("there are {} counts, but {} starts", sizes->values().size(), starts.size());
    if (whole.form != nullptr || (whole.base == nullptr && whole.size != 0))
      refuse_operands("a buffer with displaced blocks must be contiguous host memory");
    const std::size_t element = given_.type.size;
    const auto elements = static_cast<std::int64_t>(whole.size / element);
    std::vector<std::span<const std::byte>> blocks;
    for (std::size_t rank = 0; rank < starts.size(); ++rank) {
      const std::int64_t count = sizes->values()[rank];
      if (count > 0 && (starts[rank] < 0 || count > elements - starts[rank]))
        refuse_operands("the block of rank {} has {} elements from {} on, but its buffer has {}",
                        rank, count, starts[rank], elements);
      if (count > 0)
        blocks.emplace_back(whole.base + static_cast<std::size_t>(starts[rank]) * element,
                            static_cast<std::size_t>(count) * element);
    }
    op_.edit_extras(); // So that its release lets go of the layout.
    whole = detail::place_blocks(blocks);
  }

  [[gnu::noinline]] void take_operator() {
    if (given_.type.size == 0)
      refuse_operands("its elements have no bytes");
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

  /// Checks the sizes, and stores them in the call.
  collectives::used_sizes take_sizes() {
    collectives::used_sizes used =
        collectives::measure({.kind = call_.kind,
                              .ranks = static_cast<std::uint64_t>(op_.group->members.size),
                              .rank = static_cast<std::uint64_t>(op_.group->rank),
                              .is_root = is_root_,
                              .has_input = given_.has_input,
                              .element_size = given_.type.size,
                              .input_bytes = in_.size,
                              .output_bytes = op_.where.size,
                              .in_counts = given_.in_counts,
                              .out_counts = given_.out_counts},
                             op_.offset_room);
    call_.input_bytes = used.input_bytes;
    call_.output_bytes = used.output_bytes;
    call_.sign.bytes = call_.bytes = used.signature_bytes;
    call_.sign.counts = used.counts_hash;
    call_.input_offsets = used.input_offsets;
    call_.output_offsets = used.output_offsets;
    return used;
  }

  /// Schedules and drivers work on contiguous bytes.
  [[gnu::noinline]] void pack(const collectives::used_sizes& used) {
    const std::uint64_t offset = given_.has_input ? 0 : used.own_offset;
    const ready_operands ready = take_device_operands(op_, in_, offset, stream_);
    collective_extras& more = op_.add_details();
    if (given_.has_input && more.on_device)
      check_overlap(used);
    const bool gives_output = op_.gives_output();
    if (!ready.input)
      pack_input(offset, gives_output ? call_.output_bytes : call_.input_bytes);
    if (ready.output)
      return;
    if (gives_output)
      call_.output = more.packed_input.data();
    else if (op_.where.form == nullptr)
      call_.output = op_.where.base;
    else
      call_.output = (more.packed_output = buffer{call_.output_bytes}).data();
  }

  void pack_input(std::uint64_t offset, std::uint64_t bytes) {
    collective_extras& more = op_.add_details();
    more.packed_input = buffer{bytes};
    const auto gather = [&op = op_, in = in_, offset] {
      if (buffer& packed = op.details->packed_input; !packed.empty())
        in.gather(offset, packed);
      if (const detail::backing* const behind = detail::backing_of(in);
          behind != nullptr && behind->failure != nullptr)
        note_fault(op, staging_failure(behind->failure));
    };
    if (op_.extras().awaits != nullptr)
      more.pack_input = gather;
    else
      gather();
    call_.input = more.packed_input.data();
  }

  collective_operation& op_;
  collective_call& call_;
  detail::operands& given_;
  gpu_stream stream_;
  const placement& in_;
  bool is_root_;
};

} // namespace

void check_root(collective_operation& op) noexcept {
  if (!op.group->members.has_rank(op.call.root)) [[unlikely]]
    note_fault(op, no_such_rank(op.call.root, op.group->members.size));
}

void take_operands(collective_operation& op, detail::operands& given, gpu_stream stream) noexcept {
  attach(op, std::move(given.out)).bytes = 0;
  op.detachable = op.detachable && given.in.detachable;
  if (given.in.owner != nullptr)
    op.add_details().input_owner = std::move(given.in.owner);
  try {
    operand_check{op, given, stream}.run();
  } catch (const error& failure) {
    note_fault(op, {static_cast<errc>(failure.code().value()), failure.what()});
  } catch (const std::bad_alloc&) {
    note_fault(op, {errc::out_of_memory, "there is no memory to pack its data"});
  }
  check_root(op);
}

} // namespace troupe::actors
