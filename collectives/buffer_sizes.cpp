#include "collectives/buffer_sizes.hpp"

#include <absl/numeric/int128.h>

#include "collectives/signature.hpp"

namespace troupe::collectives {
namespace {

/// Checks the sizes of one call's buffers, and finds what of them this rank uses.
class buffer_size_check {
public:
  buffer_size_check(const given_sizes& given, used_sizes& used,
                    std::vector<std::uint64_t>& room) noexcept
      : given_{given}, used_{used}, room_{room} {}

  /// Returns the size that goes in the signature.
  std::uint64_t measure_by_kind() {
    using enum collective_kind;
    const std::uint64_t in = given_.input_bytes;
    const std::uint64_t out = given_.output_bytes;
    switch (given_.kind) {
    case broadcast:
      used_.input_bytes = 0;
      return out;
    case scatter:
    case scatterv:
      if (given_.is_root)
        used_.input_offsets = divide("input", in, "output", out, given_.in_counts);
      else
        used_.input_bytes = 0;
      return given_.kind == scatter ? out : 0;
    case gather:
    case gatherv:
      if (given_.is_root)
        used_.output_offsets = divide("output", out, "input", in, given_.out_counts);
      else
        used_.output_bytes = 0;
      return given_.kind == gather ? in : 0;
    case allgather:
      used_.input_bytes = given_.has_input ? in : block_of(out);
      divide("output", out, "input", used_.input_bytes, nullptr);
      return used_.input_bytes;
    case allgatherv:
      used_.output_offsets = divide("output", out, "input", in, given_.out_counts);
      return out;
    case alltoallv:
      return measure_alltoallv();
    case reduce_scatter:
      used_.input_offsets = divide("input", in, "output", out, given_.in_counts);
      return whole_elements(in);
    default:
      if ((given_.kind == reduce && !given_.is_root) || (given_.kind == exscan && given_.rank == 0))
        used_.output_bytes = 0;
      else if (in != out)
        refuse_operands("the input has {} bytes, but the output has {}", in, out);
      return given_.kind == alltoall ? block_of(in) : whole_elements(in);
    }
  }

private:
  using offset_list = std::span<const std::uint64_t>;

  std::uint64_t measure_alltoallv() {
    room_.resize(2 * (given_.ranks + 1));
    const offset_list in = used_.input_offsets = offsets_of(
        *given_.in_counts, "input", given_.input_bytes, std::span{room_}.first(given_.ranks + 1));
    const offset_list out = used_.output_offsets = offsets_of(
        *given_.out_counts, "output", given_.output_bytes, std::span{room_}.last(given_.ranks + 1));
    if (own_block(in) != own_block(out))
      refuse_operands("this rank gives itself {} bytes, but takes {}", own_block(in),
                      own_block(out));
    return 0;
  }

  /// Only a layout with a declared element type can fail this; a container cannot.
  std::uint64_t whole_elements(std::uint64_t bytes) const {
    const std::uint32_t size = given_.element_size;
    if (bytes % size != 0)
      refuse_operands("{} bytes do not make whole elements of {}", bytes, size);
    return bytes;
  }

  std::uint64_t block_of(std::uint64_t bytes) const {
    if (bytes % (given_.ranks * given_.element_size) != 0)
      refuse_operands("{} elements cannot be divided among {} ranks", bytes / given_.element_size,
                      given_.ranks);
    return bytes / given_.ranks;
  }

  std::uint64_t own_block(offset_list offsets) const {
    return offsets[given_.rank + 1] - offsets[given_.rank];
  }

  /// Checks that `whole` has a block for each rank, and that `part` is as long as this rank's.
  /// Returns the offsets of the blocks, if there are counts.
  offset_list divide(const char* whole, std::uint64_t whole_bytes, const char* part,
                     std::uint64_t part_bytes, const counts* sizes) {
    if (sizes == nullptr) {
      if (whole_bytes != given_.ranks * whole_elements(part_bytes))
        refuse_operands("the {} has {} bytes, but {} ranks with an {} of {} make {}", whole,
                        whole_bytes, given_.ranks, part, part_bytes, given_.ranks * part_bytes);
      used_.own_offset = given_.rank * part_bytes;
      return {};
    }
    room_.resize(given_.ranks + 1);
    const offset_list offsets = offsets_of(*sizes, whole, whole_bytes, room_);
    if (own_block(offsets) != part_bytes)
      refuse_operands("the {} has {} bytes, but this rank's count makes {}", part, part_bytes,
                      own_block(offsets));
    used_.own_offset = offsets[given_.rank];
    if (!has_root(given_.kind))
      used_.counts_hash = hash_of_offsets(offsets);
    return offsets;
  }

  offset_list offsets_of(const counts& sizes, const char* buffer, std::uint64_t bytes,
                         std::span<std::uint64_t> offsets) const {
    if (sizes.values().size() != given_.ranks)
      refuse_operands("the {} has {} counts, but the group has {} ranks", buffer,
                      sizes.values().size(), given_.ranks);
    const std::uint64_t elements = whole_elements(bytes) / given_.element_size;
    absl::uint128 total = 0;
    offsets[0] = 0;
    for (std::size_t rank = 0; const std::int64_t count : sizes.values()) {
      if (count < 0)
        refuse_operands("the count for rank {} is {}", rank, count);
      total += static_cast<std::uint64_t>(count);
      offsets[++rank] = absl::Uint128Low64(total) * given_.element_size;
    }
    if (total != elements)
      refuse_operands("the {} has {} elements, but its counts add up to {:.0f}", buffer, elements,
                      static_cast<double>(total));
    return offsets;
  }

  const given_sizes& given_;
  used_sizes& used_;
  std::vector<std::uint64_t>& room_;
};

} // namespace

used_sizes measure(const given_sizes& given, std::vector<std::uint64_t>& room) {
  used_sizes used{given.input_bytes, given.output_bytes};
  used.signature_bytes = buffer_size_check{given, used, room}.measure_by_kind();
  return used;
}

void check_overlap(collective_kind kind, const used_sizes& used, std::uintptr_t in,
                   std::uintptr_t out) {
  if (in + used.input_bytes <= out || out + used.output_bytes <= in)
    return;
  const bool in_place = used.input_bytes == used.output_bytes  ? in == out
                        : used.input_bytes < used.output_bytes ? in == out + used.own_offset
                                                               : out == in + used.own_offset;
  if (!in_place || (kind == collective_kind::alltoallv && used.input_bytes != used.output_bytes))
    refuse_operands("the input and the output overlap, but not as they do in place");
}

} // namespace troupe::collectives
