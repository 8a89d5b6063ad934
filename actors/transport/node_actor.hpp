#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/transport/completion_signals.hpp"
#include "actors/transport/service.hpp"

namespace troupe::actors {

class dependency_queue;

template <class Message>
inline constexpr bool is_for_a_service = false;
template <class Actor>
inline constexpr bool is_for_a_service<submit<Actor>> = true;
template <class Actor, class Message>
inline constexpr bool is_for_a_service<forward<Actor, Message>> = true;

/// Every request enters here. The node gives it to its owner, keeps its deadline and follows up its
/// end. It also connects peers on first use, and closes the lane.
class node_actor
    : public lane_actor<post_send, post_receive, post_framed, start_transfer, pass, reconsider,
                        cancel, follow, finished, timeout, room_made, group_revoked, payload_moving,
                        report_stall, report_waits, break_all_links, collect_counters, inspect_link,
                        address_received, peer_reached, socket_made, peer_ready, peer_gone,
                        peer_broken, watch_peer, leave_link, peer_down, borrow_memory,
                        payload_staged, group_made, link_unneeded, post_close, drained,
                        lane_closing, lane_closed> {
public:
  template <class Message>
  static constexpr bool accepts = lane_actor::accepts<Message> || is_for_a_service<Message>;

  node_actor(caf::actor_config& config, const environment& known, const service_table* services);

  /// Comes before any message. These two are made after the node, since they need its address.
  void adopt(matcher& matching, dependency_queue& dependencies) noexcept {
    matcher_ = &matching;
    dependencies_ = &dependencies;
  }

  template <class Actor>
  void on(submit<Actor> request) {
    operation& op = *request.op;
    if (!is_plain(op)) [[unlikely]]
      return submit_slowly(op);
    if (op.rank != any_source)
      op.link = route_for(op).link;
    tell(request.owner, start_operation{&op});
  }

  template <class Actor, class Message>
  void on(forward<Actor, Message> request) {
    tell(request.to, std::move(request.message));
  }

  // In node_requests.cpp.
  void on(post_send send);
  void on(post_receive receive);
  void on(post_framed send);
  void on(start_transfer request);
  [[gnu::noinline]] void on(pass held);
  [[gnu::noinline]] void on(reconsider request);
  void on(cancel request);
  void on(const follow& request);
  void on(finished done);
  void on(room_made queue);
  void on(const group_revoked& group);

  // In node_timers.cpp.
  void on(timeout timer);
  void on(payload_moving payload);
  void on(report_stall request);
  void on(const report_waits& request);

  // In node_peers.cpp.
  void on(inspect_link request);
  void on(address_received endpoint);
  void on(peer_reached peer);
  void on(socket_made made);
  void on(peer_ready peer);
  void on(peer_gone peer);
  void on(peer_broken peer);
  void on(const break_all_links& request);
  void on(watch_peer request);
  void on(leave_link request);
  void on(borrow_memory request);
  void on(payload_staged payload);
  void on(const peer_down& peer);
  void on(group_made group);
  void on(link_unneeded link);
  void on(collect_counters request);
  void on(post_close close);
  void on(drained answer);
  void on(lane_closing lane);
  void on(lane_closed lane);

private:
  enum class stage : std::uint8_t {
    open,
    draining_queue,    ///< From here on, callers' requests are refused.
    draining_services, ///< One after the other.
    draining_matcher,
    leaving_peers,
  };

  /// The route to the peer that `op` names, which is connected if it is new.
  const route& route_for(const operation& op) {
    return route_for(op.group->members.peer_of(op.rank));
  }

  const route& route_for(protocols::peer_id id) {
    if (recent_ == nullptr || recent_->id != id) [[unlikely]]
      recent_ = &route_to(id, true);
    return *recent_;
  }

  /// Whether `op` has no deadline, dependency or parts, and nothing holds up its group.
  bool is_plain(const operation& op) const noexcept {
    return !op.has_extras && (wary_of_ == 0 || (wary_of_ & bit_of(op.context)) == 0);
  }

  /// Starts the deadline of `op`. Returns false if `op` has failed since the node is closing or
  /// its group is revoked, or has gone to the dependency queue.
  bool admit(operation& op) { return is_plain(op) || admit_slowly(op); }

  static constexpr std::uint64_t bit_of(std::uint64_t context) noexcept {
    return std::uint64_t{1} << context % 64;
  }

  bool is_closing() const noexcept { return stage_ != stage::open; }

  void update_wariness() noexcept {
    wary_of_ = is_closing() || !held_.empty() ? ~std::uint64_t{0} : revoked_bits_;
  }

  [[gnu::noinline]] void submit_slowly(operation& op);
  [[gnu::noinline]] bool admit_slowly(operation& op);
  bool stage_data(operation& op);
  void do_follow_ups(operation& op, std::uint8_t which, sequel then);
  void start_deadline(operation& op);
  void stop_deadline(operation& op);
  void watch_overdue(operation& op);
  void check_overdue();
  void watch_for_stall();

  [[gnu::noinline]] const route& route_to(protocols::peer_id id, bool open);
  template <class Message>
  void tell_peer(protocols::peer_id id, Message message);
  bool is_in_a_group(protocols::peer_id id) const;
  void abandon_peers();
  void finish_closing_if_possible();

  const route* recent_ = nullptr;
  std::uint64_t wary_of_ = 0; ///< The bits of the contexts whose posts need a closer look.
  matcher* matcher_ = nullptr;
  dependency_queue* dependencies_ = nullptr;
  const service_table& services_;
  completion_signals signals_{known_};
  std::map<ordering_domain, std::size_t> held_; ///< How many of each the dependency queue has.
  std::uint64_t revoked_bits_ = 0;
  absl::flat_hash_map<std::uint64_t, protocols::revocation> revoked_; ///< By context.

  /// An operation whose deadline has passed, and that needs a peer's answer to end.
  struct overdue {
    std::chrono::steady_clock::time_point check_at;
    operation_ref op;
  };

  std::deque<overdue> overdue_;
  std::map<link_id, std::chrono::steady_clock::time_point> last_moved_; ///< While any is overdue.

  std::uint32_t links_ = 0;
  absl::node_hash_map<protocols::peer_id, route> routes_;
  std::set<protocols::peer_id> open_;
  absl::flat_hash_map<protocols::peer_id, shared_loss> lost_; ///< The other routes, and why.
  std::set<protocols::peer_id> departed_; ///< Outsiders whose routes have yet to be freed.
  std::vector<std::weak_ptr<const protocols::roll>> groups_;

  stage stage_ = stage::open;
  bool serves_ = true; ///< Services may start transfers and links, even if the node is closing.
  std::size_t drained_services_ = 0;
  std::vector<operation*> closers_;
  std::size_t closing_lanes_ = 0;
  std::optional<fault> lane_fault_;                                     ///< The first of theirs.
  std::optional<std::pair<protocols::peer_id, shared_loss>> abandoned_; ///< The first such peer.
};

} // namespace troupe::actors
