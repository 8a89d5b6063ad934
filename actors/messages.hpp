// What the engine's actors say to each other. An operation belongs to whoever got it last.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <troupe/driver.hpp>

#include "actors/operation.hpp"
#include "drivers/control/card.hpp"
#include "protocols/peer.hpp"
#include "protocols/wire.hpp"

namespace troupe::actors {

class driver_actor;
class large_track;
class matcher;
class node_actor;
class peer_actor;
class poller;
class schedule_actor;
class small_track;

/// A driver, as others know it.
struct driver_entry {
  std::string name;
  capabilities can;
  std::chrono::nanoseconds latency;
  poller* polled_by = nullptr;
  driver_actor* actor = nullptr;
};

/// The actors that serve one peer.
struct route {
  link_id link;
  protocols::peer_id id;
  peer_actor* peer = nullptr;
  small_track* small = nullptr;
  large_track* large = nullptr;
};

using shared_loss = std::shared_ptr<const protocols::loss>;

// clang-format off

// From callers, through the node.
struct post_send { operation* op; };
struct post_receive { operation* op; };
struct post_collective { operation* op; };
struct post_close { operation* op; };
struct cancel { operation_ref op; errc why; };
struct follow { operation_ref op; follow_up what; };

// To the node.
struct finished { operation* op; };        ///< It has a follow-up.
struct alarm {};                           ///< The earliest deadline has passed.
struct schedule_idle { schedule_actor* actor; };
struct matcher_closed {};
struct peer_closed { protocols::peer_id id; shared_loss why; };

// From the switchboard, through the node, to a peer.
struct card_received { protocols::peer_id id; drivers::card card; };
struct peer_gone { protocols::peer_id id; protocols::loss why; };

// To a peer.
struct open_link {};
struct offered { const driver_entry* by; drivers::card::offer offer; std::string failure; };
struct link_broken { std::string why; };
struct leave_peer {};                      ///< Finish the sends, and say goodbye.
struct abandon_peer {};                    ///< Say goodbye now.
struct flushed {};
struct disconnected {};

// To a driver.
struct make_offer { const route* to; };
struct connect_link { const route* to; drivers::card::offer theirs; std::uint64_t credit; };
struct disconnect_link { const route* to; bool drain; };
struct link_quiet { const route* to; };    ///< None of its events is in flight.
struct lend_window { track_id track; std::size_t bytes; };
struct send_lent { track_id track; std::span<std::byte> packet; };
struct send_segments { track_id track; std::span<const std::span<const std::byte>> segments; };
struct send_data { track_id track; const operation* op; std::uint64_t offset; std::size_t bytes; };
struct expose_payload { operation* op; };
struct conceal_payload { link_id link; remote_key key; };
struct read_payload { const operation* op; remote_key key; std::uint64_t bytes;
                      std::uint64_t token; };

// To a poller.
struct poll {};
struct arm {};
struct disarm {};
struct watch_link { const route* to; };
struct quieten_link { const route* to; bool drain; };
struct remind { track_id track; };         ///< Send `writable` after the next poll.

// To a track.
struct connected { const driver_entry* by; std::uint64_t credit; };
struct window_lent { send_window window; };
struct writable {};
struct packet_sent {};
struct packet_received { std::span<const std::byte> bytes; };
struct flush {};                           ///< Answer `flushed` when nothing is left to do.
struct stop_sending {};
struct link_down { link_id link; shared_loss why; };

// To a small track.
struct payload_exposed { operation* op; };
struct send_control { protocols::control_item item; };

// To a large track.
struct stream_payload { operation* op; std::uint64_t bytes; };
struct fetch_payload { operation* op; protocols::announcement offer; };
struct read_ended { std::uint64_t token; bool refused; };

// To the matcher.
struct link_up { const route* to; };
struct arrival { link_id link; protocols::item_kind kind; std::uint64_t context; std::uint64_t tag;
                 std::span<const std::byte> body; };
struct withdrawal { link_id link; std::uint64_t id; };
struct close_matcher {};

// To a schedule.
struct start_schedule { operation* op; std::uint32_t sequence; };
struct transfer_done { operation* op; };
struct abort_schedule { fault why; };

// clang-format on

} // namespace troupe::actors
