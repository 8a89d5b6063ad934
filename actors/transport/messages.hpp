// What the transport's actors say to each other. An operation belongs to whoever got it last.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <troupe/attempt.hpp>
#include <troupe/completion.hpp>
#include <troupe/driver.hpp>

#include "actors/runtime/operation.hpp"
#include "actors/runtime/poll_source.hpp"
#include "actors/transport/environment.hpp"
#include "actors/transport/transfer.hpp"
#include "drivers/control/endpoint_address.hpp"
#include "protocols/eager_run.hpp"
#include "protocols/head_cache.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/meter.hpp"
#include "protocols/peer.hpp"
#include "protocols/rendezvous.hpp"
#include "protocols/revocation.hpp"
#include "protocols/rma/header.hpp"
#include "protocols/wire.hpp"

namespace troupe::actors {

class rendezvous_receiver;
class large_track;
class matcher;
class node_actor;
class peer_actor;
class service_table;
class small_track;
class stall_report;

/// The actors that serve one peer.
struct route {
  link_id link;
  protocols::peer_id id;
  bool is_restricted = false; ///< Its key lets it look up and message actors, and no more.
  peer_actor* peer = nullptr;
  small_track* small = nullptr;
  rendezvous_receiver* receiver = nullptr;
  actors::matcher* matcher = nullptr;
  node_actor* node = nullptr;
  const service_table* services = nullptr;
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

/// A control message that waits in its sender's own memory, and so needs no operation. These have
/// a queue of their own, so they keep their order only among themselves.
struct outgoing_message {
  protocols::service_id service{};
  control_words words;
  std::span<const std::byte> bytes;
  outgoing_message* next = nullptr; ///< In a track's report of several.
};

enum class copy_side : std::uint8_t { from, to };

/// Names memory that a copy borrows. The secret is a region's, or the id of an RTS.
struct loan_id {
  std::uint64_t copy;
  copy_side side;
  std::uint64_t secret;
};

// clang-format off

// From callers, through the node.
struct post_send { operation* op; static constexpr bool starts = true; };
struct post_receive { operation* op; static constexpr bool starts = true; };
struct post_close { operation* op; };
struct follow { operation_ref op; std::uint8_t follow_ups; std::shared_ptr<continuation> then = {}; };
struct signal_event { std::shared_ptr<detail::sink> target; std::shared_ptr<event> happened; };
/// An operation of a service. If it has a rank, the node gives it that rank's link.
template <class Actor> struct submit { Actor* owner; operation* op; static constexpr bool starts = true; };
/// Any other message to a service, which passes the node to keep its order among the operations.
template <class Actor, class Message> struct forward { Actor* to; Message message; };
/// For `lane::ask_idle`: the node passes `what` on to its peer's small track, or else to `service`.
template <class What, class Actor = void>
struct at_once {
  static constexpr bool makes_no_work = requires { requires What::makes_no_work; };
  std::uint64_t context; protocols::peer_id to; What what; Actor* service = nullptr;
};
/// Likewise for a service's own message, which is about a whole group.
template <class Actor, class Message>
struct forward_now { std::uint64_t context; Actor* to; Message message; };
/// Likewise: a receive with no extras, which goes on to the matcher if nothing there can match it.
struct receive_now { operation* op; std::uint64_t context; std::optional<protocols::peer_id> from; };
struct inspect_link { protocols::peer_id id; std::promise<protocols::link_plan> answer; };

// To the supervisor.
struct report_stall { bool is_asked_for; };

// To the node.
struct start_transfer { transfer* op; static constexpr bool starts = true; };
struct break_all_links { std::string why; };
struct pass { operation* op; };            ///< From the dependency queue. It may have a fault.
/// The actor whose turn it was to close has done so. A service names itself.
struct drained { std::optional<protocols::service_id> service = {}; };
struct peer_broken { protocols::peer_id id; std::string why; };
struct watch_peer { protocols::peer_id id; protocols::service_id watcher; };
struct leave_link { protocols::peer_id id; };
struct group_made { std::weak_ptr<const protocols::peer_list> peers; };
struct link_unneeded { protocols::peer_id id; };
struct room_made {};                       ///< A completion queue that was full has room.
struct payload_moving { link_id link; };   ///< A payload with a deadline has made progress.
/// It goes on to all that hold requests of the group. If `drops`, its stored messages are dropped.
struct group_revoked { std::uint64_t group; protocols::revocation terms; bool drops; };
struct lane_closing {};                    ///< Another lane of the node has begun to close.
struct lane_closed { std::optional<fault> why; };

// From the control plane, through the node, to a peer.
struct address_received { protocols::peer_id id; drivers::endpoint_address endpoint; };
struct peer_reached { protocols::peer_id id; std::vector<protocols::ip_route> routes; };
struct socket_made { protocols::peer_id id; std::uint32_t rail; std::shared_ptr<const int> socket;
                     std::string failure; };
struct peer_ready { protocols::peer_id id; };
struct peer_gone { protocols::peer_id id; protocols::loss why; };

// To a peer.
struct open_link {};
struct offered { const driver_entry* by; drivers::endpoint_address::offer offer; };
/// Answers `try_link`. A rail `is_doubted` if it has tried that remote rail before, and never passed.
struct link_tried { const driver_entry* by; std::string failure; bool is_doubted = false; };
/// It comes again if a rail fails after its probe, and before its `connect_link`.
struct probe_ended { const driver_entry* by; std::string failure; };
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
struct try_link { const route* to; drivers::endpoint_address::offer theirs; }; ///< Connects for a probe.
struct probe_link { const route* to; };
struct connect_link { const rail_route* rail; drivers::endpoint_address::offer theirs;
                      std::shared_ptr<const int> socket = {}; };
struct disconnect_link { const route* to; bool drain; };
struct link_quiet { const route* to; };    ///< None of its events is in flight.
/// For `lane::ask`: the calls of a `completion_source` that have these names.
struct await_packet { link_id link; int looks; std::span<const std::byte>* found; };
struct take_packet { link_id link; };
struct driver_failed { std::string why; }; ///< Its poller gets this too.
struct lend_window { track_id track; std::size_t bytes; };
struct lend_now : lend_window { send_window* answer; }; ///< For `lane::ask`.
struct send_lent { track_id track; std::span<std::byte> packet; };
struct send_lent_now : send_lent {};       ///< For `lane::pass_on`, as is the next.
struct send_by_shortcut { send_shortcut by; std::byte* packet; std::size_t bytes; };
struct send_segments { track_id track; std::span<const std::span<const std::byte>> segments; };
struct send_data { track_id track; const operation* op; std::uint64_t offset; std::size_t bytes; };
struct prefetch_payload { std::span<const std::byte> memory; };
struct prefetch_destination { std::span<std::byte> memory; };
struct expose_payload { link_id link; operation* op; };
struct register_write { link_id link; const operation* op; std::uint64_t offset; std::uint64_t bytes;
                        std::uint64_t id; };
struct deregister_memory { link_id link; remote_key key; };
struct read_piece { link_id link; const operation* op; std::uint64_t offset; std::uint64_t bytes; };
struct write_piece { link_id link; bool immediate; remote_key key; const operation* op;
                     std::uint64_t offset; std::uint64_t bytes; std::uint64_t id; };
struct open_memory { link_id link; std::uint64_t region; layout memory; bool writable;
                     const service_table* services; };
struct close_memory { link_id link; remote_key key; };
struct map_memory { link_id link; bool writable; remote_key key; std::uint64_t region;
                    std::uint64_t bytes; };
struct access_memory { link_id link; bool writes; remote_key key; std::uint64_t offset;
                       std::span<std::byte> near; std::uint64_t id; };

// To a poller.
struct watch_link { const rail_route* rail; };
struct watch_trial { const route* to; bool begins; };
struct quieten_link { const route* to; bool drain; };
struct remind { track_id track; };         ///< Send `writable` after the next poll.

// To a track or a rendezvous receiver.
struct connected { const link_rails* link; };
struct window_lent { send_window window; };
struct writable {};
struct packet_sent {};
struct packet_received { std::span<const std::byte> bytes; };
struct flush { bool fence; };              ///< Answer `flushed` when nothing is left to do.
struct stop_sending {};
/// The link has ended, and nobody can write through it any more. It goes to all that hold requests,
/// and comes again if a graver cause becomes known.
struct peer_down { protocols::peer_id id; link_id link; shared_loss why; };

// To a small track.
struct post_framed { transfer* op; static constexpr bool starts = true; };
/// An eager message that leaves now or not at all: for `lane::ask_idle`, and for `lane::ask`.
struct send_now { std::uint64_t context; std::uint64_t tag; std::span<const std::byte> payload; };
struct send_tiny : send_now {};            ///< Its payload and its tag are `short_eager::is_tiny`.
struct send_headed { const protocols::message_head* head; send_now message; };
/// For `lane::ask`: takes short eager messages off the front of `*events` for as long as each is of
/// this track, and only needs copying into its receive.
struct packets_received { std::span<driver_event>* events; };
/// Likewise: takes the track's next packet into `*found`, if that comes within so many `looks` and
/// is one short eager message that fits `receive`.
struct await_eager { const operation* receive; int looks; protocols::short_eager::message* found; };
struct payload_exposed { operation* op; std::uint32_t rail; std::optional<remote_key> key; };
struct send_control { protocols::control_item item; };
struct send_cts { std::uint64_t id; std::uint64_t pieces; protocols::cts piece; };
struct send_message { outgoing_message* message; };
/// Returns a list of messages to their service, once they have left or the link has ended.
struct messages_sent { outgoing_message* first; };
struct send_brief { transfer* op; std::uint32_t handler; };
struct discard { std::uint64_t context; }; ///< It passes this on to the matcher, after the packet.
/// A service has started writes that the peer must read from its socket, or they have ended.
struct expect_reading { bool are_under_way; };
/// The track keeps `pending` until its peer has read all that has left or waits for room, or is gone.
struct confirm_arrival { std::shared_ptr<void> pending; };
struct piece_sent { std::uint64_t id; };

// To a rendezvous receiver.
struct expect_payload { std::span<std::byte> memory; };
struct fetch_payload { operation* op; };   ///< A receive that has matched an RTS.
struct piece_landed { std::uint64_t id; };
struct payload_outcome { std::uint64_t id; std::uint64_t code; };
struct fence_received {};
struct payload_staged { protocols::peer_id from; operation* op;
                        std::optional<fault> failure; }; ///< Through the node.

// To a large track. The operation is lent, to be read only, until the piece has moved.
struct serve_piece { const operation* op; std::uint64_t id; protocols::cts piece; };
struct fetch_piece { const operation* op; std::uint64_t offset; std::uint64_t bytes;
                     std::uint64_t pieces; };
struct read_ended { std::uint64_t id; bool refused; };
struct write_registered { std::uint64_t id; std::optional<remote_key> key; };
struct write_ended { std::uint64_t id; };
struct write_landed { std::uint64_t id; };

// To the matcher.
struct link_up { const route* to; };
struct arrival { link_id link; protocols::item_kind kind; std::uint64_t context; std::uint64_t tag;
                 std::span<const std::byte> body; };
/// For `lane::ask`: it takes the messages of `run` for as long as each only needs copying.
struct arrivals { const route* from; std::uint64_t context; protocols::eager_run* run; };
/// Likewise: a caller waits for `op`. If no other receive does, the matcher asks its track for it.
struct await_match { operation* op; int looks; };
struct withdrawal { link_id link; std::uint64_t id; };
struct offer_link { link_id link; };       ///< Answer `link_unneeded` unless its messages are stored.
struct forget_link { link_id link; };
struct add_queues { std::uint64_t context; bool linear; };
struct loss_seen { protocols::peer_id id; std::uint64_t group; }; ///< By the application.
struct peer_finished { link_id link; };    ///< The peer is closing, and has announced its last message.
struct close_matcher {};                   ///< Answer `drained`.

// To the dependency queue.
struct hold { operation* op; ordering_domain domain; };
struct gpu_finished { std::uint64_t cookie; std::optional<fault> failure; };
/// Through the node. The task is lent until the answer.
struct await_gpu { drivers::gpu_task* task; address<gpu_finished> waiter; std::uint64_t cookie; };
struct request_ended { const operation* op; }; ///< Only its address may be used.
/// Sent when a close begins, and answered by `drained`. At the close's deadline, it `gives_up`.
struct close_dependencies { bool gives_up; };

// Between a copy and the actors that lend it memory. A track lends the payload of an announced send.
struct memory_lent { loan_id loan; std::optional<detail::placement> where = {};
                     bool is_permitted = true; operation* send = nullptr;
                     operation::time_point due = operation::time_point::max(); };
struct borrow_memory { loan_id loan; protocols::peer_id asker; address<memory_lent> borrower; };
struct return_memory { loan_id loan; bool is_written; };

// To all that hold requests, and all that count traffic.
struct report_waits { std::shared_ptr<stall_report> report; };
struct collect_counters { protocols::counter_sheet* sheet; };
// clang-format on

} // namespace troupe::actors
