// The actors that an actor broker has imported from one peer, and exported to that peer.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/remote/actor_message.hpp"
#include "actors/services/remote/exit_watch.hpp"
#include "actors/services/remote/operation.hpp"
#include "actors/transport/messages.hpp"
#include "protocols/actor_window.hpp"

namespace troupe::actors {

class actor_broker;
class reassembler;

/// Entries by number. Most messages name the same actor as the last, so its entry is cached.
template <class Entry>
class numbered_entries {
public:
  auto begin() noexcept { return all_.begin(); }
  auto end() noexcept { return all_.end(); }

  Entry* find(std::uint64_t number) noexcept {
    if (recent_ != nullptr && recent_->first == number) [[likely]]
      return &recent_->second;
    const auto found = all_.find(number);
    return found != all_.end() ? &(recent_ = &*found)->second : nullptr;
  }

  Entry& add(std::uint64_t number) { return all_[number]; }

  /// Leaves iterators to the others valid.
  auto extract(std::uint64_t number) {
    recent_ = nullptr;
    return all_.extract(number);
  }

private:
  absl::node_hash_map<std::uint64_t, Entry> all_;
  std::pair<const std::uint64_t, Entry>* recent_ = nullptr;
};

struct peer_state {
  /// An actor that this node has numbered for the peer.
  struct export_entry {
    exit_watch watch;
    caf::strong_actor_ptr kept = {}; ///< While it has pins.
    std::uint64_t pins = 0;
    std::shared_ptr<seam::receipt::counter> counter = {}; ///< Of what it has read.
    std::optional<caf::error> ended = {}; ///< The peer is told after its last message.
  };

  /// An actor that the peer has numbered for this node.
  struct import_entry {
    caf::strong_actor_ptr proxy;
    std::uint64_t pins = 0;
    bool used = true; ///< Since the last sweep.
    protocols::actor_window<message_ptr> window = {};
  };

  /// A pin that a third node keeps until this peer has given a pin of its own.
  struct borrowed_pin {
    protocols::peer_id lender;
    std::uint64_t number;
  };

  protocols::peer_id id;
  const route* to = nullptr; ///< Null until there is a link, and once it is lost.
  actors::reassembler* reassembler = nullptr;
  bool lost = false;
  bool in_cluster = false;                 ///< It is a member, as this node is.
  std::vector<actor_message*> outbox = {}; ///< While there is no route.
  caf::node_id node = {};
  numbered_entries<export_entry> exports = {};
  numbered_entries<import_entry> imports = {};
  absl::flat_hash_map<const caf::actor_control_block*, std::size_t> held_by_sender = {};
  std::list<borrowed_pin> adoptions = {};
  std::uint64_t queued = 0;
  std::vector<broker_operation*> awaiting_room = {};
};

} // namespace troupe::actors
