// The decisions about a copy's route, at its source and at its destination.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <troupe/capabilities.hpp>

#include "protocols/copies/channel_graph.hpp"
#include "protocols/copies/control_message.hpp"
#include "protocols/peer.hpp"

namespace troupe::copies {

/// Chooses the routes of the copies that leave a node, and checks those of the copies that arrive.
/// Knows the node's links, and which peers have been asked for their paths.
class router {
public:
  void equip(const equipment& own) { channels_.equip(own); }

  /// The node has begun to use the GPUs of this runtime.
  void use_gpus(address_space runtime) noexcept { gpu_runtime_ = runtime; }

  /// Of `supports_cuda` and `supports_hip`, `all_can` has those that every rail of the link has.
  void add_link(peer id, const link_figures& figures, const capabilities& all_can);

  /// Forgets a peer's paths, and the link too if the peer is lost.
  void forget(peer id, bool is_lost);

  /// Whether a copy to `memory` can be planned without asking its node for paths.
  bool knows(const memory_id& memory) const noexcept { return channels_.knows(memory); }

  /// Returns whether `ask_paths` must be sent, which is so unless an answer is due already.
  bool ask(peer id) { return asked_.insert(id).second; }

  /// The answer to a peer's `ask_paths`.
  paths_told paths_for(peer asker) const { return {channels_.own(), takes_gpu(asker)}; }

  /// Returns false, and ignores the answer, if the peer was not asked or has no link.
  bool learn(peer from, paths_told answer);

  /// Whether the destination's process may be able to open the source's device memory.
  bool may_share(const order& copy) const noexcept;

  /// The peer has failed to open this node's device memory, and is offered no more.
  void stop_sharing(peer id) noexcept;

  /// The cheapest route, if there is any. Puts the dimensions of `copy` in the order of the stream:
  /// that of the destination's addresses, unless that of the source's is clearly cheaper.
  std::optional<plan> choose(order& copy, bool shareable);

  /// Whether this node's channels have each hop that the source has planned for it.
  bool can_follow(const start& terms) const;

private:
  struct link_entry {
    link_figures figures;
    capabilities all_can;
    bool opens_gpu = true;
  };

  bool takes_gpu(peer id) const noexcept;

  channel_graph channels_;
  absl::flat_hash_map<peer, link_entry> links_;
  std::set<peer> asked_;
  std::optional<address_space> gpu_runtime_;
};

/// Cuts `route` where it leaves the source's node. Returns the buffers before the cut, and sets the
/// `buffers`, `run` and `step` of `terms` for the destination.
std::vector<memory_id> cut_route(const plan& route, start& terms);

/// The cause of a `wire_fault` for a copy that has no route.
std::string why_no_route(const order& copy);

/// Names the nodes of `route` by their ranks among `members`, and other nodes by -1.
copy_plan in_public_terms(const plan& route, const protocols::membership& members);

} // namespace troupe::copies
