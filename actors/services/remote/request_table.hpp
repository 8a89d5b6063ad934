#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "actors/runtime/caf_seam.hpp"
#include "protocols/peer.hpp"

namespace troupe::actors {

/// Who owes whom the answer to an actor's request, so that a loss fails the right requests and a
/// drain waits for the rest. A request is named by its sender and its id.
class request_table {
public:
  /// A request whose answer will come to this node.
  struct asked {
    protocols::peer_id to; ///< The node that has it now.
    caf::weak_actor_ptr sender;
    caf::message_id id;
    caf::strong_actor_ptr kept = {}; ///< The sender, once the request has been delegated.
    /// From whom to whom, for the notices that have overtaken an earlier one.
    std::vector<std::pair<protocols::peer_id, protocols::peer_id>> early_passes = {};
  };

  void ask(const caf::strong_actor_ptr& sender, caf::message_id id, protocols::peer_id to) {
    asked_.insert_or_assign(key_of(sender, id), asked{to, sender.get(), id});
  }

  void forget(const caf::strong_actor_ptr& sender, caf::message_id id) {
    asked_.erase(key_of(sender, id));
  }

  /// Notes that `from` has delegated a request to `to`. Returns the node that has it now, if the
  /// request is open.
  std::optional<protocols::peer_id> pass(const caf::strong_actor_ptr& sender, caf::message_id id,
                                         protocols::peer_id from, protocols::peer_id to);

  /// An actor of `node` whose request has been delegated. The node that did so may have gone, and
  /// with it the only pin.
  caf::strong_actor_ptr find_sender(const caf::node_id& node, caf::actor_id id) const;

  void forget_ended_senders();

  /// Removes all that involves `lost`, and returns the requests that it will never answer.
  std::vector<asked> lose(protocols::peer_id lost);

  const auto& open() const noexcept { return asked_; }

  void owe(const caf::strong_actor_ptr& sender, caf::message_id id, protocols::peer_id to) {
    owed_.emplace(key_of(sender, id), to);
  }

  void settle(const caf::strong_actor_ptr& sender, caf::message_id id) {
    owed_.erase(key_of(sender, id));
  }

  bool owes() const noexcept { return !owed_.empty(); }

private:
  using key = std::pair<const caf::actor_control_block*, std::uint64_t>;

  static key key_of(const caf::strong_actor_ptr& sender, caf::message_id id) noexcept {
    return {sender.get(), id.request_id().integer_value()};
  }

  absl::flat_hash_map<key, asked> asked_;
  absl::flat_hash_map<key, protocols::peer_id> owed_; ///< Only a cluster's member keeps these.
};

} // namespace troupe::actors
