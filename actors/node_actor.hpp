#pragma once

#include <chrono>
#include <map>
#include <set>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/lane_actor.hpp"
#include "actors/remote/block_cache.hpp"
#include "actors/streams/usher.hpp"

namespace troupe::actors {

/// Supervises a lane's actors. Every request enters here, so it also keeps deadlines, connects
/// peers on first use, and closes the node.
class node_actor
    : public lane_actor<
          post_send, post_receive, post_signed, post_collective, post_multicast, post_copy, pass,
          reach, borrow_memory, copy_fetched, gate_closed, copies_closed, post_call, post_errand,
          post_region, post_close, reconsider, cancel, follow, finished, alarm, conductor_closed,
          relay_closed, matcher_closed, inspect_link, card_received, peer_reached, socket_made,
          peer_ready, peer_gone, peer_broken, peer_closed, post_closed, find_route, visit_flushed,
          sweep_after, group_made, link_unneeded, lane_closing, lane_closed, post_stream,
          open_stream, commit_draft, return_draft, return_block, add_demand, stop_reading,
          drop_stream, watch_peer, streams_closed, post_agreement, post_revoke, group_revoked,
          payload_moving, relay_queried, report_stall, watch_for_stall, tally> {
public:
  using lane_actor::lane_actor;

  // In node_requests.cpp.
  void on(post_send send);
  void on(post_receive receive);
  void on(post_signed send);
  void on(post_collective collective);
  void on(post_multicast multicast);
  void on(post_copy copy);
  [[gnu::noinline]] void on(pass held);
  void on(post_stream call);
  void on(post_call call);
  void on(post_errand errand);
  void on(post_region region);
  [[gnu::noinline]] void on(reconsider request);
  void on(cancel request);
  void on(follow request);
  void on(finished done);
  void on(alarm ring);
  void on(sweep_after request);

  /// These pass here only to keep their order among a stream's calls.
  template <class Message>
  requires(usher::accepts<Message>&& requires(Message message) {
    message.stream;
  }) void on(Message message) {
    tell(known_.ushering, std::move(message));
  }

  // In node_peers.cpp.
  void on(inspect_link request);
  void on(card_received card);
  void on(peer_reached peer);
  void on(socket_made made);
  void on(peer_ready peer);
  void on(peer_gone peer);
  void on(peer_broken peer);
  void on(find_route request);
  void on(reach request);
  void on(watch_peer request);
  void on(relay_queried query);
  void on(borrow_memory request);
  void on(copy_fetched fetched);
  void on(visit_flushed visit);
  void on(const peer_closed& peer);
  void on(group_made group);
  void on(link_unneeded link);
  void on(post_close close);
  void on(lane_closing lane);
  void on(lane_closed lane);
  void on(conductor_closed answer);
  void on(gate_closed answer);
  void on(streams_closed answer);
  void on(relay_closed answer);
  void on(copies_closed answer);
  void on(post_closed answer);
  void on(matcher_closed answer);

  // In node_recovery.cpp.
  void on(post_agreement agreement);
  void on(const post_revoke& request);
  void on(const group_revoked& group);
  void on(payload_moving payload);

  // In recovery/surveys.cpp.
  void on(report_stall request);
  void on(watch_for_stall request);

  // In insight/tallies.cpp.
  void on(tally request);

private:
  using timed_operation = std::pair<std::chrono::steady_clock::time_point, operation*>;

  /// The route to the peer that `op` names, which is connected if it is new.
  const route& route_for(const operation& op) {
    const protocols::peer_id id = op.group->members.peer_of(op.rank);
    if (recent_ == nullptr || recent_->id != id) [[unlikely]]
      recent_ = &route_to(id, true);
    return *recent_;
  }

  /// Starts the deadline of `op`. Returns false if `op` has failed since the node is closing or
  /// its group is revoked, or has gone to the gate.
  bool admit(operation& op) {
    return (!op.has_extras && (wary_of_ == 0 || (wary_of_ & bit_of(op.context)) == 0)) ||
           admit_slowly(op);
  }

  static constexpr std::uint64_t bit_of(std::uint64_t context) noexcept {
    return std::uint64_t{1} << context % 64;
  }

  void update_wariness() noexcept {
    wary_of_ = closing_ || !held_.empty() ? ~std::uint64_t{0} : revoked_bits_;
  }

  bool refuse_if_revoked(operation& op);
  void watch_overdue(operation& op);
  void check_overdue();

  [[gnu::noinline]] bool admit_slowly(operation& op);
  bool stage(operation& op);
  [[gnu::noinline]] void flush_all(operation& op);
  void finish_if_flushed(operation& op);
  void start_deadline(operation& op);
  void update_alarm();
  void do_follow_ups(operation& op, std::uint8_t which);
  [[gnu::noinline]] const route& route_to(protocols::peer_id id, bool open);
  bool is_in_a_group(protocols::peer_id id) const;
  void send_survey(const std::shared_ptr<stall_report>& report);
  void abandon_peers();
  void finish_closing_if_possible();

  const route* recent_ = nullptr;
  std::uint64_t wary_of_ = 0; ///< The bits of the contexts whose posts need a closer look.
  bool closing_ = false;
  bool serves_ = true;       ///< Streams, multicasts and copies still go on, even if it is closing.
  bool post_closed_ = false; ///< No link may open any more.
  std::uint32_t links_ = 0;
  std::shared_ptr<block_cache> blocks_ = std::make_shared<block_cache>(); ///< For the couriers.
  absl::node_hash_map<protocols::peer_id, route> routes_;
  absl::btree_set<timed_operation> deadlines_;
  std::optional<std::chrono::steady_clock::time_point> sweep_at_;
  std::optional<std::chrono::steady_clock::time_point> trial_at_; ///< For `stall_timeout`.
  std::map<gate_line, std::size_t> held_; ///< How many of each line the gate has.
  std::uint64_t revoked_bits_ = 0;
  absl::flat_hash_map<std::uint64_t, protocols::revocation> revoked_; ///< By context.

  /// An operation whose deadline has passed, and that needs a peer's answer to end.
  struct overdue {
    std::chrono::steady_clock::time_point check_at;
    operation_ref op;
  };

  std::deque<overdue> overdue_;
  std::map<link_id, std::chrono::steady_clock::time_point> last_moved_; ///< While any is overdue.
  std::map<operation*, std::set<operation*>> flush_parts_; ///< Of each flush of every peer.

  std::set<protocols::peer_id> open_;
  std::set<protocols::peer_id> departed_; ///< Outsiders whose routes have yet to be freed.
  std::vector<std::weak_ptr<const protocols::roll>> groups_;
  std::vector<operation*> closers_;
  bool conductor_closed_ = false;
  bool matcher_closed_ = false;
  std::size_t closing_lanes_ = 0;
  std::optional<fault> lane_fault_;                                     ///< The first of theirs.
  std::optional<std::pair<protocols::peer_id, shared_loss>> abandoned_; ///< The first such peer.
};

} // namespace troupe::actors
