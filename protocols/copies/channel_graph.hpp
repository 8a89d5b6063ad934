#pragma once

#include <optional>

#include <absl/container/flat_hash_map.h>

#include "protocols/copies/channels.hpp"
#include "protocols/copies/planner.hpp"

namespace troupe::copies {

/// What one node knows of channels, its own and its peers', and the plans that it has made.
class channel_graph {
public:
  static constexpr std::size_t most_plans = 4096;

  void equip(const equipment& own);
  const advert& own() const noexcept { return own_; }

  void learn(peer id, const link_figures& link, advert theirs);
  void forget(peer id);

  /// Whether it can plan a copy to `memory`. A peer advertises a GPU only once it has used one.
  bool knows(const memory_id& memory) const noexcept;

  /// The plan for a copy from this node, valid until the next call; null if there is no route.
  const plan* find(const query& copy);

private:
  struct neighbour {
    link_figures link;
    advert theirs;
  };

  equipment equipment_;
  advert own_;
  absl::flat_hash_map<peer, neighbour> neighbours_;
  absl::flat_hash_map<query, std::optional<plan>> plans_;
};

} // namespace troupe::copies
