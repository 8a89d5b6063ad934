// Checks of the sizes and counts of a collective's buffers. They refuse a call by throwing
// `errc::invalid_argument`.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <troupe/collective.hpp>
#include <troupe/error.hpp>

#include "protocols/collective_header.hpp"

namespace troupe::collectives {

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_operands(fmt::format_string<Values...> text,
                                                            Values&&... values) {
  throw error{errc::invalid_argument, fmt::format(text, std::forward<Values>(values)...)};
}

/// What one rank has passed to a collective.
struct given_sizes {
  collective_kind kind = {};
  std::uint64_t ranks = 1;
  std::uint64_t rank = 0;
  bool is_root = false;
  bool has_input = true; ///< If not, the call is in place, and `input_bytes` is the output's.
  std::uint32_t element_size = 1;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  const counts* in_counts = nullptr;
  const counts* out_counts = nullptr;
};

/// What that rank uses of its buffers.
struct used_sizes {
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t own_offset = 0;      ///< Of this rank's block, in the longer buffer.
  std::uint64_t signature_bytes = 0; ///< The size on which all ranks must agree.
  std::uint32_t counts_hash = 0;     ///< Not 0 if ranks must agree on the counts too.
  std::span<const std::uint64_t> input_offsets = {}; ///< Of its blocks, if counts divide it.
  std::span<const std::uint64_t> output_offsets = {};
};

/// The `counts_hash` of blocks at these offsets. Never 0.
inline std::uint32_t hash_of_offsets(std::span<const std::uint64_t> offsets) noexcept {
  std::uint64_t hash = 0;
  for (const std::uint64_t each : offsets)
    hash = protocols::mix_words(hash, each);
  return static_cast<std::uint32_t>(hash) | 1;
}

/// Checks that the sizes go together. The result's offsets point into `room`, which the next call
/// may reuse.
used_sizes measure(const given_sizes& given, std::vector<std::uint64_t>& room);

/// Refuses buffers at addresses `in` and `out` that overlap, except as they do in place: there the
/// shorter buffer is this rank's block of the longer.
void check_overlap(collective_kind kind, const used_sizes& used, std::uintptr_t in,
                   std::uintptr_t out);

} // namespace troupe::collectives
