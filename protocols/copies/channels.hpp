// The channels that come with Troupe, and their figures.
#pragma once

#include "protocols/copies/paths.hpp"

namespace troupe::copies {

/// What a node has.
struct equipment {
  peer node{};
  int numa_nodes = 1;
  int gpus = 0;
  bool shares = false;    ///< It has the shm driver.
  bool registers = false; ///< A NIC keeps its registrations.
  std::uint64_t memcpy_bandwidth = 0;

  bool operator==(const equipment&) const = default;
};

/// The rails between two nodes.
struct link_figures {
  std::chrono::nanoseconds latency{};
  std::uint64_t bandwidth = 1; ///< Of all rails together.
  bool one_host = false;
  bool from_gpu = false; ///< The sender's drivers take device pointers.
  bool to_gpu = false;   ///< The receiver's do.
};

/// The channels that stay within a node.
advert advert_of(const equipment& node);

/// The channels that lead from `near` to the node `far`.
advert advert_of(const equipment& near, const link_figures& link, peer far, const advert& theirs);

} // namespace troupe::copies
