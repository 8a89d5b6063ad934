#pragma once

#include <optional>
#include <vector>

#include "actors/services/remote/peer_table.hpp"
#include "actors/services/remote/proxy.hpp"

namespace troupe::actors {

/// Who owes whom the answer to an actor's request, so that a loss fails the right requests and a
/// drain waits for the rest. A request is named by its sender and its id.
class request_table : actor_part {
public:
  /// A request whose answer will come to this node.
  struct asked {
    protocols::peer_id to; ///< The node that has it now.
    caf::weak_actor_ptr sender;
    caf::message_id id;
    caf::strong_actor_ptr kept = {}; ///< The sender, once the request has been delegated.
    /// Notices of delegation, as (from, to), that have overtaken an earlier notice.
    std::vector<std::pair<protocols::peer_id, protocols::peer_id>> early_passes = {};
  };

  request_table(const environment& known, handle_table& handles, peer_table& peers) noexcept
      : actor_part{known}, handles_{handles}, peers_{peers} {}

  /// Notes a request that leaves. If it is being delegated, its requester's node is told where to.
  void track(peer_state& to, const actor_message& mail);
  void on_passed(peer_state& from, std::uint64_t requester, caf::message_id id, peer to);

  void forget(const caf::strong_actor_ptr& sender, caf::message_id id) {
    asked_.erase(key_of(sender, id));
  }

  /// An actor of `node` whose request has been delegated. The node that did so may have gone, and
  /// with it the only pin.
  caf::strong_actor_ptr find_sender(const caf::node_id& node, caf::actor_id id) const;

  void forget_ended_senders();

  /// Fails the requests that `lost` will never answer.
  void lose(peer lost, const fault& why);

  const auto& open() const noexcept { return asked_; }

  /// Notes a request that a local actor has yet to answer to the peer `to`. `settle` ends that.
  void owe(const caf::strong_actor_ptr& sender, caf::message_id id, protocols::peer_id to) {
    owed_.emplace(key_of(sender, id), to);
  }

  void settle(const caf::strong_actor_ptr& sender, caf::message_id id) {
    owed_.erase(key_of(sender, id));
    finish_draining_if_possible();
  }

  bool owes() const noexcept { return !owed_.empty(); }

  /// From now on requests are refused. `op` finishes once the others have been answered.
  void start_draining(operation& op);
  bool is_draining() const noexcept { return is_draining_; }
  void stop_waiting(operation& op) noexcept { std::erase(drains_, &op); }

private:
  using key = std::pair<const caf::actor_control_block*, std::uint64_t>;

  static key key_of(const caf::strong_actor_ptr& sender, caf::message_id id) noexcept {
    return {sender.get(), id.request_id().integer_value()};
  }

  /// Notes that `from` has delegated a request to `to`. Returns the node that has it now, if the
  /// request is open.
  std::optional<peer> pass(const caf::strong_actor_ptr& sender, caf::message_id id, peer from,
                           peer to);
  bool is_reachable_by_all(const proxy& remote);
  void finish_draining_if_possible();

  handle_table& handles_;
  peer_table& peers_;
  bool is_draining_ = false;
  std::vector<operation*> drains_; ///< A signal and a call of `close` may both start a drain.
  absl::flat_hash_map<key, asked> asked_;
  absl::flat_hash_map<key, protocols::peer_id> owed_; ///< Only a cluster's member keeps these.
};

} // namespace troupe::actors
