#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>

#include "protocols/peer.hpp"

namespace troupe::protocols {

/// Decides which peers a node probes, and which of them have been silent for too long.
///
/// All nodes stand in a ring, and each watches the next two. Time is counted in ticks, so a node
/// that has itself been stopped blames nobody for that.
class failure_detector {
public:
  static constexpr int ticks_per_timeout = 8;

  /// The next peer in the ring that is not known to have gone; nothing if that is this node.
  using ring = absl::FunctionRef<std::optional<peer_id>(peer_id)>;

  struct orders {
    std::vector<peer_id> probe;
    std::vector<peer_id> doubtful; ///< The peers in `probe` that have missed several probes.
    std::vector<peer_id> overdue;  ///< Timed out, and no longer watched.
  };

  explicit failure_detector(peer_id self) noexcept : self_{self} {}

  /// Starts to watch the peers that are now next in the ring. Returns the new ones, to be probed.
  std::vector<peer_id> mend(ring after);

  /// Watches `peer` until it answers. Returns whether it must be probed.
  bool examine(peer_id peer) { return watched_.try_emplace(peer).second; }

  orders tick();
  void hear(peer_id peer) noexcept;

  /// Forgives the silence of a peer that has yet to start, and watches one more peer in the ring.
  void excuse(peer_id peer) noexcept;

  void forget(peer_id peer) noexcept { watched_.erase(peer); }

  /// The watched peers that have never answered.
  std::vector<peer_id> unheard() const;

private:
  static constexpr std::size_t neighbours = 2;

  struct watch {
    int unanswered = 0; ///< Ticks since its last answer.
    bool has_answered = false;
    bool is_in_ring = false;
  };

  peer_id self_;
  std::map<peer_id, watch> watched_;
  /// The most peers of the ring to watch. It grows while they are silent, as on a dead host.
  std::size_t reach_ = neighbours;
};

} // namespace troupe::protocols
