// Where a group's ranks are, and what their links cost. Every rank works this out from the same
// `rank_location`s, and so makes the same choices.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <troupe/collective_driver.hpp>

#include "collectives/task.hpp"

namespace troupe::collectives {

/// What each rank tells the others before a group's first collective.
struct rank_location {
  struct rail {
    std::uint64_t latency;   ///< In nanoseconds.
    std::uint64_t bandwidth; ///< In bytes a second.
  };

  std::uint64_t host;
  std::int64_t package; ///< -1 if it is not bound to one.
  rail near;            ///< Its quickest rail within the host.
  rail far;             ///< Its quickest rail to other hosts.
  std::uint64_t driver; ///< The hash of its collective driver's name.
  std::uint32_t is_gpu_aware = 0;
  std::uint32_t is_crowded = 0;
};

/// A collective with more bytes than this can run in a device's memory.
inline constexpr std::uint64_t longest_staged = 256 << 10;

struct rank_layout {
  rank_layout(std::span<const rank_location> all, int rank);

  team everyone() const noexcept {
    return {topology.size(), topology.rank, costs, {}, tiers ? &*tiers : nullptr};
  }

  collective_topology topology;
  link_costs costs;            ///< For an algorithm that takes no notice of domains.
  std::optional<levels> tiers; ///< If there are several domains, and one has several ranks.
  /// The longest call that goes to a collective driver. Drivers reach only host memory, and all
  /// ranks must choose alike, so one GPU-aware rank sets this limit for the whole group.
  std::uint64_t longest_for_driver = ~std::uint64_t{0};
};

} // namespace troupe::collectives
