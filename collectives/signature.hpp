// Signatures: their text for people, and the task that each stands for.
#pragma once

#include <array>
#include <span>
#include <string>

#include "collectives/task.hpp"
#include "protocols/collective_header.hpp"

namespace troupe::collectives {

using protocols::signature;

inline constexpr std::size_t kind_count = static_cast<std::size_t>(collective_kind::exscan) + 1;

/// Whether a rank's input has a block for each rank.
constexpr bool deals(collective_kind kind) noexcept {
  return kind == collective_kind::scatter || kind == collective_kind::alltoall ||
         kind == collective_kind::reduce_scatter;
}

constexpr bool is_reduction(collective_kind kind) noexcept {
  using enum collective_kind;
  return kind == reduce || kind == allreduce || kind == reduce_scatter || kind == scan ||
         kind == exscan;
}

constexpr bool carries_data(collective_kind kind) noexcept {
  return kind != collective_kind::barrier && kind != collective_kind::waitall;
}

using detail::is_regular;

/// Whether the collective only moves blocks, each of which has a size of its own.
constexpr bool has_counts(collective_kind kind) noexcept {
  using enum collective_kind;
  return kind == scatterv || kind == gatherv || kind == allgatherv || kind == alltoallv;
}

constexpr bool has_root(collective_kind kind) noexcept {
  using enum collective_kind;
  return kind == waitall || kind == broadcast || kind == scatter || kind == gather ||
         kind == reduce || kind == scatterv || kind == gatherv;
}

constexpr std::uint8_t type_code(element_type type) noexcept {
  return type.kind == element_type::family::other
             ? 0
             : static_cast<std::uint8_t>(static_cast<unsigned>(type.kind) << 4 | type.size);
}

/// Such as "allreduce of 8 bytes".
std::string describe(const signature& sign);

/// What two ranks disagree on, as a sentence. It is the same whichever of them asks.
std::string difference(int one, const signature& its, int other, const signature& theirs);

/// The sentence for two ranks that disagree on how many bytes one gives the other.
std::string count_difference(int giver, std::uint64_t given, int taker, std::uint64_t taken);

/// The task of a call, without its buffers.
task task_of(const signature& sign, const team& ranks);

/// The call's task in a made-up group that rules out no algorithm, to see which support the call.
task sample_of(const signature& sign);

/// The algorithm that a setting forces for each kind, by number; or 0.
using forced_algorithms = std::array<std::uint8_t, kind_count>;

/// Reads entries such as `ring` and `broadcast:chain`. Throws `errc::invalid_setting`.
forced_algorithms parse_forced(std::span<const std::string> entries, std::string_view origin);

/// The names of the algorithms that can do `job`, or of all.
std::string algorithm_names(const task* job = nullptr);

} // namespace troupe::collectives
