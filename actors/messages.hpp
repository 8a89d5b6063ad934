// What the engine's actors say to each other. An operation belongs to whoever got it last.
#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <troupe/attempt.hpp>
#include <troupe/driver.hpp>

#include "actors/operation.hpp"
#include "drivers/control/card.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/meter.hpp"
#include "protocols/peer.hpp"
#include "protocols/rendezvous.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
class gpu;
} // namespace troupe::drivers

namespace troupe::actors {

class arbiter;
class channel;
class collective_driver_actor;
class collective_poller;
class conductor;
class convener;
class courier;
class dispatcher;
class driver_actor;
class envoy;
class fetcher;
class foreman;
class gate;
class herald;
class large_track;
class matcher;
class node_actor;
class orderer;
class peer_actor;
class poller;
class porter;
class postmaster;
class registrar;
class relay;
class revoker;
class small_track;
class stall_report;
class usher;
struct handler_entry;
struct letter;
struct parcel;

/// A driver, as others know it.
struct driver_entry {
  protocols::rail_end end;
  capabilities can;
  bool for_this_host; ///< Whether peers on this host are offered it.
  poller* polled_by = nullptr;
  driver_actor* actor = nullptr;
};

/// The actors that serve one peer.
struct route {
  link_id link;
  protocols::peer_id id;
  bool is_restricted = false; ///< Its key lets it look up and message actors, and no more.
  peer_actor* peer = nullptr;
  small_track* small = nullptr;
  fetcher* fetching = nullptr;
  courier* carrying = nullptr;
  envoy* asking = nullptr;
};

/// One rail of a link. Like the link's other rails, it does not change once chosen.
struct rail_route {
  const route* to;
  const driver_entry* by;
  large_track* large;
  std::uint32_t index; ///< Rail 0 also carries the small track.
  const protocols::rail_end* joint;
};

/// A link whose rails have been chosen.
struct link_rails {
  protocols::link_plan plan;
  std::vector<rail_route> rails;
  std::uint64_t credit = 0;
  protocols::brief_format brief = {};
};

/// Marks the tokens of accesses to regions, among those of pieces.
inline constexpr std::uint64_t access_token = std::uint64_t{1} << 63;

using shared_loss = std::shared_ptr<const protocols::loss>;

/// Operations that keep their order at the gate: those of one kind, with one context or the like.
using gate_line = std::pair<operation::type, std::uint64_t>;

enum class copy_side : std::uint8_t { from, to };

/// Names memory that a copy borrows. The secret is a region's, or the id of an announcement.
struct loan_id {
  std::uint64_t copy;
  copy_side side;
  std::uint64_t secret;
};

// clang-format off

// From callers, through the node.
struct post_send { operation* op; };
struct post_receive { operation* op; };
struct post_signed { operation* op; };
struct post_collective { operation* op; };
struct post_multicast { operation* op; };
struct post_copy { operation* op; };
struct post_stream { operation* op; };
struct post_agreement { operation* op; };
struct post_revoke { std::shared_ptr<const detail::group_state> group; };
struct post_call { operation* op; };
struct post_close { operation* op; };
struct post_errand { operation* op; };
struct post_region { operation* op; std::uint64_t terms; };
struct reconsider { operation* op; retry_reason* refusal; }; ///< Null if it cannot be refused.
struct cancel { operation_ref op; errc why; };
struct follow { operation_ref op; follow_up what; };
struct inspect_link { protocols::peer_id id; std::promise<protocols::link_plan> answer; };

// To the node.
struct finished { operation* op; };        ///< It has a follow-up.
struct alarm {};                           ///< The earliest deadline has passed.
struct conductor_closed {};
struct gate_closed {};
struct relay_closed {};
struct copies_closed {};
struct streams_closed {};
struct pass { operation* op; };            ///< From the gate. It may have a fault.
struct matcher_closed {};
struct post_closed {};
struct peer_closed { protocols::peer_id id; shared_loss why; };
struct peer_broken { protocols::peer_id id; std::string why; };
struct find_route { protocols::peer_id id; };       ///< Its courier answers the postmaster.
struct visit_flushed { protocols::peer_id id; };
struct sweep_after { std::chrono::nanoseconds delay; };
struct group_made { std::weak_ptr<const protocols::roll> peers; };
struct reach { protocols::peer_id id; };   ///< The herald hears of the link, or gets this back.
struct watch_peer { protocols::peer_id id; }; ///< The usher hears of its end, even of a past one.
struct link_unneeded { protocols::peer_id id; };
struct report_stall { bool is_asked_for; };
struct watch_for_stall {};
struct payload_moving { link_id link; };   ///< Of an operation that has a deadline.
/// It goes on to all that hold requests of the group. If `drops`, so do the group's messages.
struct group_revoked { std::uint64_t group; protocols::revocation terms; bool drops; };
struct lane_closing {};                    ///< Another of the node's has begun to.
struct lane_closed { std::optional<fault> why; };

// From the switchboard, through the node, to a peer.
struct card_received { protocols::peer_id id; drivers::card card; };
struct peer_reached { protocols::peer_id id; std::vector<protocols::ip_route> routes; };
struct socket_made { protocols::peer_id id; std::uint32_t rail; std::shared_ptr<const int> socket;
                     std::string failure; };
struct peer_ready { protocols::peer_id id; };
struct peer_gone { protocols::peer_id id; protocols::loss why; };

// To a peer.
struct open_link {};
struct offered { const driver_entry* by; drivers::card::offer offer; std::string failure; };
struct rail_connected {};
struct link_broken { std::string why; errc code = errc::peer_lost; };
struct rail_failed { const rail_route* rail; std::string why; };
struct leave_peer {};                      ///< Finish the sends, and say goodbye.
struct abandon_peer {};                    ///< Say goodbye now.
struct flushed {};
struct disconnected {};
struct retire {};                          ///< Nothing will be sent to it or its tracks again.

// To a driver.
struct make_offer { const route* to; };
struct connect_link { const rail_route* rail; drivers::card::offer theirs;
                      std::shared_ptr<const int> socket = {}; };
struct disconnect_link { const route* to; bool drain; };
struct link_quiet { const route* to; };    ///< None of its events is in flight.
struct driver_failed { std::string why; }; ///< Its poller gets this too.
struct lend_window { track_id track; std::size_t bytes; };
struct send_lent { track_id track; std::span<std::byte> packet; };
struct send_segments { track_id track; std::span<const std::span<const std::byte>> segments; };
struct send_data { track_id track; const operation* op; std::uint64_t offset; std::size_t bytes; };
struct prefetch_payload { std::span<const std::byte> memory; };
struct prefetch_destination { std::span<std::byte> memory; };
struct expose_payload { link_id link; operation* op; };
struct admit_write { link_id link; const operation* op; std::uint64_t offset; std::uint64_t bytes;
                     std::uint64_t id; };
struct conceal_memory { link_id link; remote_key key; };
struct read_piece { link_id link; const operation* op; std::uint64_t offset; std::uint64_t bytes; };
struct write_piece { link_id link; bool immediate; remote_key key; const operation* op;
                     std::uint64_t offset; std::uint64_t bytes; std::uint64_t id; };
struct open_memory { link_id link; std::uint64_t region; layout memory; bool writable; };
struct close_memory { link_id link; remote_key key; };
struct map_memory { link_id link; bool writable; remote_key key; std::uint64_t region;
                    std::uint64_t bytes; };
struct access_memory { link_id link; bool writes; remote_key key; std::uint64_t offset;
                       std::span<std::byte> near; std::uint64_t id; };

// To a poller.
struct poll {};
struct arm {};
struct disarm {};
struct watch_link { const rail_route* rail; };
struct quieten_link { const route* to; bool drain; };
struct remind { track_id track; };         ///< Send `writable` after the next poll.

// To a track or a fetcher.
struct connected { const link_rails* link; };
struct window_lent { send_window window; };
struct writable {};
struct packet_sent {};
struct packet_received { std::span<const std::byte> bytes; };
struct flush { bool fence; };              ///< Answer `flushed` when nothing is left to do.
struct stop_sending {};
struct link_down { link_id link; shared_loss why; };

// To a small track.
struct payload_exposed { operation* op; std::uint32_t rail; std::optional<remote_key> key; };
struct send_control { protocols::control_item item; };
struct send_grant { std::uint64_t id; std::uint64_t pieces; protocols::grant piece; };
struct send_letter { letter* mail; };
struct send_active { operation* op; std::uint32_t handler; };
struct send_errand { operation* op; };
struct discard { std::uint64_t context; }; ///< It passes this on to the matcher, after the packet.
struct piece_sent { std::uint64_t id; };

// To a fetcher.
struct expect_payload { std::span<std::byte> memory; };
struct fetch_payload { operation* op; };   ///< It has its announcement.
struct piece_landed { std::uint64_t id; };
struct payload_judged { std::uint64_t id; std::uint64_t code; };
struct fence_received {};
struct copy_fetched { protocols::peer_id from; operation* op;
                      std::optional<fault> failure; }; ///< Through the node.

// To a large track. The operation is lent, to be read only, until the piece has moved.
struct serve_piece { const operation* op; std::uint64_t id; protocols::grant piece; };
struct fetch_piece { const operation* op; std::uint64_t offset; std::uint64_t bytes;
                     std::uint64_t pieces; };
struct read_ended { std::uint64_t id; bool refused; };
struct write_admitted { std::uint64_t id; std::optional<remote_key> key; };
struct write_ended { std::uint64_t id; };
struct write_landed { std::uint64_t id; };

// To the matcher.
struct link_up { const route* to; };
struct arrival { link_id link; protocols::item_kind kind; std::uint64_t context; std::uint64_t tag;
                 std::span<const std::byte> body; };
struct withdrawal { link_id link; std::uint64_t id; };
struct offer_link { link_id link; };       ///< Answer `link_unneeded` unless it has left messages.
struct forget_link { link_id link; };
struct add_queues { std::uint64_t context; bool linear; };
struct loss_seen { protocols::peer_id id; std::uint64_t group; }; ///< By the application.
struct peer_finished { link_id link; };    ///< It is closing, and has offered its last message.
struct close_matcher {};

// To an envoy.
struct errand_arrived { link_id link; protocols::item whole; };
struct memory_mapped { std::uint64_t region; std::shared_ptr<std::byte> start;
                       std::shared_ptr<mapping_guard> guard; };
struct access_ended { std::uint64_t id; bool declined; };

// To the dispatcher.
struct add_handler { std::shared_ptr<handler_entry> entry; };
struct active_arrived { link_id link; std::uint32_t handler; std::uint64_t tag;
                        std::span<const std::byte> payload; };
struct memory_opened { link_id link; std::uint64_t region; std::optional<remote_key> key; };
struct calls_made {};                      ///< The handlers have had all that it gave them.
struct room_made {};                       ///< In a completion queue that was full.
struct flush_link { const route* to; };    ///< Answer `flushed` when the peer holds no region.
struct close_dispatcher {};

// To a courier.
struct send_attachments { letter* mail; };
struct letter_part { bool last; std::uint64_t attachments; std::uint64_t label;
                     std::span<const std::byte> bytes; };

// To the postmaster. remote/postmaster.hpp and remote/registrar.hpp have those with CAF's types.
struct route_found { const route* to; };
struct letter_moved { letter* mail; bool with_next = false; }; ///< Or one of its attachments has.
struct letter_arrived { const route* from; std::uint64_t label; std::span<const std::byte> bytes; };
struct parcel_arrived { const route* from; parcel* whole; };
struct sweep {};
struct end_visit { protocols::peer_id id; };
struct close_post {};                      ///< It comes through the registrar.

// To the conductor. collective/messages.hpp has the rest.
struct word_arrived { const route* from; protocols::call_id id; std::span<const std::byte> body; };
struct patrol {};                          ///< The relay gets it too.
struct retire_group { std::shared_ptr<const detail::group_state> group; };
struct close_conductor {};

// To the relay.
struct order_arrived { const route* from; std::span<const std::byte> body; };
struct claim_relayed { operation* op; };   ///< It has the order's id, as an announcement's.
struct part_sent { operation* whole; operation* part; };
struct segment_moved { std::uint64_t id; operation* op; };
struct relay_queried { peer from; std::uint64_t id; peer root; }; ///< Through the node.
struct relay_denied { peer from; std::uint64_t id; };
struct close_relay {};

// To the gate.
struct hold { operation* op; gate_line line; };
struct request_ended { const operation* op; }; ///< Only its address may be used.
struct close_gate { bool gives_up; };      ///< The first is answered, and has it false.

// Between the porter and those who lend it memory. copies/messages.hpp has the rest.
struct borrow_memory { loan_id loan; protocols::peer_id asker; };
struct memory_lent { loan_id loan; std::optional<detail::placement> where = {};
                     bool is_permitted = true; operation* send = nullptr; };
struct return_memory { loan_id loan; bool is_written; };
struct gpu_seen { std::shared_ptr<drivers::gpu> gpus; };
struct knock { const route* from; bool refuses; };
struct close_copies {};                    ///< It goes from the orderer to the porter and the herald.

// To the usher. streams/messages.hpp has the rest.
struct close_streams {};

// To the arbiter.
struct close_arbiter {};

// To all that hold requests.
struct survey { std::shared_ptr<stall_report> report; };

// To all that count traffic.
struct tally { protocols::counter_sheet* sheet; };

// To whoever has made a transfer.
struct transfer_done { operation* op; };

// clang-format on

} // namespace troupe::actors
