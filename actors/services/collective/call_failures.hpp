#pragma once

#include <functional>

#include "actors/services/collective/team_table.hpp"
#include "collectives/failure_tracker.hpp"

namespace troupe::actors {

/// The collective scheduler's part in a call that stalls or fails. It compares each call with the
/// other ranks' headers, stops the actor that runs a failing call, and tells the other ranks.
class call_failures : actor_part {
public:
  /// `end` finishes a call that no other actor is running.
  call_failures(const service_context& transport, actors::address<transfer_done> owner,
                team_table& teams, std::function<void(collective_operation&)> end);

  /// Whether a new call needs no `fail_at_once`, since no trouble is known for its group.
  bool is_clear(const team_state& group) const noexcept {
    return is_clear_ && group.crashes_outside == tracker_.crashes();
  }
  bool is_failing(const collective_operation& op) const { return failing_.contains(&op); }
  bool is_any_failing() const noexcept { return !failing_.empty(); }

  void note(const collective_operation& op) noexcept {
    tracker_.note(op.call.id(), op.call.sign, op.group->rank);
  }

  /// Fails a new call, and returns true, if a crash, a revocation, a shrink or an earlier failure
  /// rules the call out.
  bool fail_at_once(collective_operation& op);
  void fail_call(collective_operation& op, const fault& why, bool spreads = true);

  /// Called as `op` ends. If `op` was failed, notes the fault and discards its messages.
  void conclude(collective_operation& op);

  /// Compares another rank's collective header with this rank's call.
  void hear(const route& from, const protocols::call_id& id, std::span<const std::byte> body) {
    if (!tracker_.agrees(id, protocols::read_body<protocols::collective_header>(body))) [[unlikely]]
      react(from, id, body);
  }

  /// Called at each tick of the watchdog. Returns whether any call is running.
  bool question_stalled();

  /// Fails every call that is not detached.
  void close();

  [[gnu::noinline]] void on(const call_failed& call);
  void on(cancel request);
  void on(call_stalled call);
  void on(partner_stranded partner);
  void on(transfer_done question);
  void on(const peer_down& peer);
  void on(link_freed link) { tracker_.forget(link.id); }
  void on(const group_revoked& group);

private:
  using call_id = protocols::call_id;
  using shared_failure = collectives::shared_failure;

  void fail_call(collective_operation& op, const shared_failure& why, bool spreads = true);
  void fail_calls(absl::FunctionRef<std::optional<fault>(collective_operation&)> reason_for);
  collectives::failure_tracker::own_call own_call_of(const call_id& id, peer speaker);
  [[gnu::noinline]] void react(const route& from, const call_id& id,
                               std::span<const std::byte> body);
  void report_late(const call_id& id, const fault& why);
  void spread(const collective_operation& op, const shared_failure& why);
  void send_failure(const collective_operation& op, int rank, const fault& why);
  shared_failure retirement_of(std::uint64_t stream) const;

  /// Whether no more calls of `stream` will be made, because this node is closing.
  bool is_closed_to(std::uint64_t stream) const {
    return is_closing_ && !needed_bootstraps_.contains(stream);
  }

  /// Sends `message` to the driver actor or the schedule actor that runs `op`, if either does.
  template <class Message>
  void tell_runner(const collective_operation& op, Message message);

  bool is_clear_ = true;
  bool is_closing_ = false;
  bool has_warned_ = false;
  const service_context& transport_;
  actors::address<transfer_done> owner_;
  team_table& teams_;
  std::function<void(collective_operation&)> end_;
  collectives::failure_tracker tracker_;
  std::set<std::uint64_t> needed_bootstraps_; ///< Streams that detached calls need during a close.
  absl::flat_hash_map<const collective_operation*, shared_failure> failing_;
};

} // namespace troupe::actors
