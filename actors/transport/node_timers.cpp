// The node actor's timers: deadlines, requests that a silent peer would hold past theirs, and
// reports of stalls.

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/quantities.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {
namespace {

// The cookies of the node's timers. Any other is the address of an operation.
constexpr std::uint64_t overdue_timer = 1;
constexpr std::uint64_t stall_timer = 2;

/// How long a peer may take to answer, or to go on with a payload, once a deadline has passed.
constexpr std::chrono::milliseconds answer_time{200};

/// Has `op` go on with memory of its own, so that its caller's is free. Returns false if it cannot.
bool take_over_memory(operation& op) try {
  buffer own{op.where.size};
  if (!op.traits().fills_memory && !own.empty())
    op.where.gather(0, own);
  op.where.base = own.data();
  op.where.form = nullptr;
  op.elaborate().staged = std::move(own);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

} // namespace

node_actor::node_actor(caf::actor_config& config, const environment& known,
                       const service_table* services)
    : lane_actor{config, known}, services_{*services} {
  if (known.settings.stall_timeout.count() != 0)
    known.progress.clocks().set(timers::clock::now() + known.settings.stall_timeout, this,
                                stall_timer);
}

void node_actor::start_deadline(operation& op) {
  if (op.more().deadline == operation::time_point::max())
    return;
  op.add(follow_up::deadline);
  op.elaborate().due = op.more().deadline;
  known_.progress.clocks().set(op.more().deadline, this, std::bit_cast<std::uint64_t>(retain(op)));
}

void node_actor::stop_deadline(operation& op) {
  if (known_.progress.clocks().cancel(op.more().deadline, this, std::bit_cast<std::uint64_t>(&op)))
    release(op);
}

void node_actor::on(timeout timer) {
  if (timer.cookie == stall_timer)
    return watch_for_stall();
  known_.progress.note_work();
  if (timer.cookie == overdue_timer)
    check_overdue();
  else
    on(cancel{std::bit_cast<operation_ref>(timer.cookie), errc::timed_out});
}

void node_actor::watch_overdue(operation& op) {
  if (op.stage == operation::phase::finished || op.stage == operation::phase::held ||
      op.more().due == operation::time_point::max() || !op.traits().awaits_peer ||
      (op.is_receive() && op.stage != operation::phase::matched))
    return;
  overdue_.push_back({timers::clock::now() + answer_time, retain(op)});
  known_.progress.clocks().set(overdue_.back().check_at, this, overdue_timer);
}

void node_actor::on(payload_moving payload) {
  if (!overdue_.empty())
    last_moved_[payload.link] = timers::clock::now();
}

/// A transfer that goes on is left to finish. One that stands still ends for its caller, while the
/// tracks keep it for as long as the peer may still answer.
void node_actor::check_overdue() {
  const auto now = timers::clock::now();
  // A driver that does not lend its packets may have been given the caller's addresses.
  const bool all_lend = std::ranges::all_of(known_.drivers, [](const driver_entry& each) {
    return each.can.self || each.can.supports_buf_send;
  });
  while (!overdue_.empty() && overdue_.front().check_at <= now) {
    operation& op = *overdue_.front().op;
    overdue_.pop_front();
    const bool may_end = op.stage != operation::phase::finished && !op.more().is_abandoned &&
                         !op.more().is_exposed && all_lend && !detail::is_on_gpu(op.where);
    if (may_end && (now < op.more().due || now < last_moved_[op.link] + answer_time)) {
      watch_overdue(op);
    } else if (may_end && take_over_memory(op)) {
      if (op.is_receive())
        tell(route_for(op).small,
             send_control{{protocols::item_kind::given_up, op.more().announced.id,
                           static_cast<std::uint64_t>(errc::timed_out)}});
      abandon(known_, op,
              {errc::timed_out,
               fmt::format("its deadline passed, and rank {} does not answer{}", op.rank,
                           op.kind == operation::type::service ? "; it may still take effect there"
                                                               : "")});
    }
    release(op);
  }
  if (overdue_.empty())
    last_moved_.clear();
}

void node_actor::on(report_stall request) {
  on(report_waits{std::make_shared<stall_report>(
      known_, request.is_asked_for
                  ? "asked by SIGUSR1"
                  : "the same requests have waited for " +
                        protocols::format_duration(known_.settings.stall_timeout))});
}

void node_actor::watch_for_stall() {
  known_.progress.clocks().set(timers::clock::now() + known_.settings.stall_timeout, this,
                               stall_timer);
  on(report_waits{
      std::make_shared<stall_report>(known_, [this] { tell(this, report_stall{false}); })});
}

void node_actor::on(const report_waits& request) {
  for (operation* const op : closers_)
    request.report->add(*op);
  for (const protocols::peer_id id : open_) {
    tell(routes_.at(id).small, request);
    tell(routes_.at(id).receiver, request);
  }
  tell(matcher_, request);
  services_.broadcast(request);
}

} // namespace troupe::actors
