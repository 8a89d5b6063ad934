#pragma once

#include <map>

#include "actors/transport/close_sequence.hpp"
#include "actors/transport/completion_signals.hpp"
#include "protocols/context_filter.hpp"

namespace troupe::actors {

template <class Message>
inline constexpr bool is_for_a_service = false;
template <class Actor>
inline constexpr bool is_for_a_service<submit<Actor>> = true;
template <class Actor, class Message>
inline constexpr bool is_for_a_service<forward<Actor, Message>> = true;

/// Every request enters here. The node gives it to its owner and follows up its end. Its three
/// parts keep the links, the deadlines and the order of closing.
class node_actor
    : public lane_actor<post_send, post_receive, signal_event, start_transfer, pass, reconsider,
                        cancel, follow, finished, await_gpu, gpu_finished, timeout, room_made,
                        group_revoked, payload_moving, report_waits, inspect_link, post_close> {
public:
  template <class Message>
  static constexpr bool accepts =
      lane_actor::accepts<Message> || is_for_a_service<Message> ||
      handled_by<Message, link_table> || handled_by<Message, close_sequence>;

  node_actor(caf::actor_config& config, const environment& known, const service_table* services)
      : lane_actor{config, known}, services_{*services} {}

  /// Call before any message. Both actors are made after the node, since they need its address.
  void adopt(matcher& matching, dependency_queue& dependencies) noexcept {
    matcher_ = &matching;
    dependencies_ = &dependencies;
    links_.adopt(matching);
    closing_.adopt(matching, dependencies);
  }

  template <class Actor>
  void on(submit<Actor> request) {
    operation& op = *request.op;
    if (!is_plain(op)) [[unlikely]]
      return submit_slowly(op);
    if (op.rank != any_source)
      op.link = links_.route_for(op).link;
    tell(request.owner, start_operation{&op});
  }

  template <class Actor, class Message>
  void on(forward<Actor, Message> request) {
    tell(request.to, std::move(request.message));
  }

  template <class Actor, class Message>
  bool on(const forward_now<Actor, Message>& request) noexcept {
    return !is_slow(request.context) && lane::pass_on(*request.to, request.message);
  }

  template <class What, class Actor>
  bool on(const at_once<What, Actor>& request) noexcept {
    if (!links_.is_recent(request.to) || is_slow(request.context)) [[unlikely]]
      return false;
    const route& to = links_.recent_route(request.to);
    if constexpr (std::is_void_v<Actor>)
      return ask_track(to, request.what);
    else
      return lane::pass_on(*request.service, std::pair{to.link, request.what});
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a part may take it over.
  void on(handled_by<link_table> auto message) { links_.on(std::move(message)); }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a part may take it over.
  void on(handled_by<close_sequence> auto message) { closing_.on(std::move(message)); }

  bool on(const receive_now& receive) noexcept;
  void on(post_send send);
  void on(post_receive receive);
  void on(start_transfer request);
  [[gnu::noinline]] void on(pass held);
  [[gnu::noinline]] void on(reconsider request);
  void on(cancel request);
  void on(const follow& request);
  void on(signal_event signal) {
    signals_.signal(std::move(signal.target), std::move(*signal.happened));
  }
  void on(finished done);
  [[gnu::noinline]] void on(await_gpu request);
  [[gnu::noinline]] void on(gpu_finished task);
  void on(room_made queue);
  void on(const group_revoked& group);
  void on(timeout timer);
  void on(payload_moving payload) { deadlines_.note_moving(payload.link); }
  void on(const report_waits& request);
  void on(inspect_link request);
  void on(post_close close);

private:
  static bool ask_track(const route& to, const send_now& send) noexcept;
  static bool ask_track(const route& to, const send_tiny& send) noexcept;

  bool is_slow(std::uint64_t context) const noexcept { return slow_contexts_.may_have(context); }

  /// Whether `op` has no deadline, dependency or parts, and nothing holds up its group.
  bool is_plain(const operation& op) const noexcept {
    return !op.has_extras && !is_slow(op.context);
  }

  /// Starts the deadline of `op`. Returns false if `op` has failed since the node is closing or
  /// its group is revoked, or has gone to the dependency queue.
  bool admit(operation& op) { return is_plain(op) || admit_slowly(op); }

  void update_slow_contexts() noexcept {
    slow_contexts_ = closing_.has_begun() || !held_.empty() ? protocols::context_filter::of_all()
                                                            : revoked_contexts_;
  }

  [[gnu::noinline]] void submit_slowly(operation& op);
  [[gnu::noinline]] bool admit_slowly(operation& op);
  bool stage_data(operation& op);
  [[gnu::noinline]] bool lingers_for_gpu(operation& op);
  void do_follow_ups(operation& op, std::uint8_t which, continuation then);

  protocols::context_filter slow_contexts_; ///< The contexts whose posts need a closer look.
  matcher* matcher_ = nullptr;
  dependency_queue* dependencies_ = nullptr;
  const service_table& services_;
  link_table links_{known_, this, services_};
  deadline_keeper deadlines_{known_, this, links_};
  close_sequence closing_{known_, services_, links_, deadlines_};
  completion_signals signals_{known_};
  std::map<ordering_domain, std::size_t> held_; ///< Operations in the dependency queue.
  protocols::context_filter revoked_contexts_;
  absl::flat_hash_map<std::uint64_t, protocols::revocation> revoked_; ///< By context.
};

} // namespace troupe::actors
