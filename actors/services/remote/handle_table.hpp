#pragma once

#include "actors/services/remote/peer_state.hpp"
#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// An actor that a peer has a number for has ended.
struct actor_ended {
  protocols::peer_id id;
  std::uint64_t number;
  caf::error reason;
};

/// The actor broker's index of the handles that cross nodes. It numbers the actors that messages
/// mention and pins them for the peer that gets those, and it finds any actor or proxy by its id.
class handle_table : actor_part {
public:
  /// Marks the number of an actor that is not this node's own.
  static constexpr std::uint64_t passed_on = std::uint64_t{1} << 63;

  handle_table(const environment& known, actor_broker* owner)
      : actor_part{known}, owner_{owner}, own_node_{seam::save_node(known.own_node)} {}

  const std::vector<std::byte>& own_node() const noexcept { return own_node_; }
  bool is_own(const caf::strong_actor_ptr& actor) const noexcept {
    return seam::is_of(actor, known_.own_node);
  }
  std::uint64_t number_of(const caf::strong_actor_ptr& actor) const noexcept;
  /// Pins `actor` once for `peer`, and returns its number.
  std::uint64_t pin(peer_state& peer, const caf::strong_actor_ptr& actor);
  /// Pins `actor` for `peer`, and adds it to the message's table of handles.
  void list(peer_state& peer, actor_message& mail, const caf::strong_actor_ptr& actor);
  caf::strong_actor_ptr find(const seam::packed::mention& handle) const;
  /// Takes back `pins`. With the last pin and `forget`, the peer's number for the actor goes too.
  void unpin(peer_state& peer, std::uint64_t number, std::uint64_t pins, bool forget);
  void tidy_registry(caf::actor_id id);
  /// For each handle in a message that will not be sent.
  void tidy_registry(const actor_message& mail);

  std::size_t proxies() const noexcept { return proxies_.size(); }
  void add_proxy(const caf::strong_actor_ptr& handle);
  void forget_proxy(const caf::strong_actor_ptr& handle);

private:
  /// An actor of this node that some peer has a number for.
  struct own_actor {
    caf::weak_actor_ptr actor;
    std::size_t exported_to = 0;
    std::size_t pinned_by = 0;
  };

  actor_broker* owner_;
  std::vector<std::byte> own_node_; ///< Serialised.
  absl::flat_hash_map<caf::actor_id, own_actor> own_;
  std::unordered_multimap<std::size_t, caf::actor_control_block*> proxies_; ///< By node and id.
};

} // namespace troupe::actors
