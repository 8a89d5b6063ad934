// The cheapest route of a copy, through buffers on its two nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <absl/container/inlined_vector.h>

#include "protocols/copies/paths.hpp"
#include "protocols/copies/pattern.hpp"

namespace troupe::copies {

/// Hops with a buffer between them move a chunk at a time.
inline constexpr std::uint64_t chunk_bytes = 512 << 10;

/// The step of a hop that is the whole route.
inline constexpr std::uint64_t lone_step_bytes = 4 << 20;

/// The size of each buffer of a copy. There are only two sizes, so that buffers can be reused.
constexpr std::uint64_t ring_bytes(std::uint64_t bytes, bool serializes) noexcept {
  constexpr std::uint64_t small = 64 << 10;
  return bytes <= small && !serializes ? small : 4 * chunk_bytes;
}

/// All on which a route depends, besides the adverts.
struct query {
  std::optional<memory_id> from; ///< Nothing for a fill.
  memory_id to;
  std::uint64_t bytes = 0;
  fragment_counts from_fragments = {};
  fragment_counts to_fragments = {};
  bool reduces = false;
  bool serializes = false;
  bool shareable = false;     ///< Another process can open the source's device memory.
  bool on_one_stream = false; ///< It must be one hop of a GPU.

  bool operator==(const query&) const = default;

  template <class Hash>
  friend Hash AbslHashValue(Hash state, const query& it) { // NOLINT(readability-identifier-naming)
    return Hash::combine(std::move(state), it.to, it.bytes, it.from_fragments[1],
                         it.to_fragments[1]);
  }
};

struct hop {
  channel_kind channel = {};
  transfer_kind transfer = {};
  std::optional<memory_id> from = {};
  memory_id to = {};
  std::uint64_t fragments = 0;
  double latency = 0; ///< In nanoseconds.
  double busy = 0;    ///< The nanoseconds that the hop takes to move all the bytes.
};

struct plan {
  absl::InlinedVector<hop, 3> hops = {};
  double cost = 0; ///< In nanoseconds.
  std::uint64_t buffer_bytes = 0;
};

/// One hop of a copy by the channel `by`, with its cost; nothing if `by` has no path for that hop.
std::optional<hop> price(const channel& by, const query& copy, const stop& from, const stop& to);

/// The first chunk passes through every hop, and the others follow at the pace of the slowest.
double cost_of(std::span<const hop> hops, std::uint64_t bytes) noexcept;

/// A route never returns to the source's node. Of equal ones, it gives one with the fewest hops.
std::optional<plan> find_plan(std::span<const advert* const> adverts, const query& copy);

} // namespace troupe::copies
