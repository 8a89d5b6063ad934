#pragma once

#include "actors/services/remote/handle_table.hpp"
#include "actors/services/remote/reassembler.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

/// The actor broker's peers. It gives each message that may leave to its link's track, with the
/// table of its handles, and counts what has yet to leave.
class peer_table : actor_part {
public:
  peer_table(const service_context& transport, handle_table& handles) noexcept
      : actor_part{transport.known}, transport_{transport}, handles_{handles} {}

  auto begin() noexcept { return peers_.begin(); }
  auto end() noexcept { return peers_.end(); }
  std::string name_of(peer id) const { return known_.partitions.name_of(id); }
  peer_state* find_peer(peer id) noexcept;

  /// Sends `hello` to a peer that is new.
  peer_state& find_or_add(peer id);

  /// Drops the messages that wait for the peer's link.
  void erase(peer_state& peer);

  void add_link(const route& to, reassembler* its);
  reassembler* reassembler_of(peer id) const;
  void remove_link(peer id) { links_.erase(id); }

  void transmit(peer_state& peer, message_ptr mail);
  void send_notice(peer_state& peer, protocols::message_kind kind, std::uint64_t target,
                   std::uint64_t label);
  void report_end(peer_state& peer, std::uint64_t number, const caf::error& reason);

  /// Whether a message that has been transmitted has yet to leave.
  bool is_moving() const noexcept { return moving_ != 0; }
  void note_sent(outgoing_message* first);
  void note_moved(actor_message& mail);

  /// Takes `cost` off the peer's queue, and finishes the waits for room that this allows.
  void unqueue(peer_state& peer, std::uint64_t cost);

  protocols::traffic traffic;

private:
  struct link_entry {
    const route* to;
    actors::reassembler* reassembler;
  };

  [[gnu::noinline]] peer_state& add_peer(peer id);
  void hand_to_track(const peer_state& peer, actor_message* mail);
  std::uint64_t free_if_moved(actor_message& mail);
  bool has_room(peer_state& peer, const broker_operation& waiter) const;

  const service_context& transport_;
  handle_table& handles_;
  peer_state* recent_ = nullptr;
  std::size_t moving_ = 0;
  absl::node_hash_map<peer, peer_state> peers_;
  absl::flat_hash_map<peer, link_entry> links_;
};

} // namespace troupe::actors
