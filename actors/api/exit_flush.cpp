#include "actors/api/exit_flush.hpp"

#include <algorithm>
#include <thread>

#include "actors/api/engine.hpp"
#include "actors/runtime/sleeping.hpp"
#include "actors/transport/stall_report.hpp"

namespace troupe::detail {
namespace {

/// The exit may come from a signal's handler that has interrupted this very thread inside a lane.
/// So nothing here waits for a lane, or sleeps until another thread wakes it.
template <class Step>
bool repeat_until(deadline limit, Step is_done) {
  for (; !is_done(); std::this_thread::sleep_for(std::chrono::microseconds{50}))
    if (deadline::clock::now() >= limit.when())
      return false;
  return true;
}

constexpr std::chrono::milliseconds lane_patience{500};

/// Returns false if the lane stays busy.
template <class Message>
bool tell_node(engine& runner, const Message& message) {
  actors::lane& home = runner.known().home;
  return repeat_until(lane_patience, [&] {
    return home.has_stopped() ||
           home.visit(false, [&] { home.deliver_and_settle(runner.node(), message); });
  });
}

std::string own_name(const engine& runner) {
  return runner.known().partitions.name_of(runner.known().self);
}

/// A global node's destructor would wait for this very thread, so the lanes are left as they are.
void abandon_lanes(std::span<const std::shared_ptr<engine>> lanes) {
  for (const std::shared_ptr<engine>& each : lanes) {
    actors::lane& home = each->known().home;
    if (!home.is_served())
      home.enter(lane_patience);
    each->abandon("the process is exiting");
  }
}

} // namespace

void flush_before_exit(std::span<const std::shared_ptr<engine>> lanes) {
  const auto pending = std::make_shared<char>();
  bool has_asked_all = true;
  std::chrono::nanoseconds patience{};
  for (const std::shared_ptr<engine>& each : lanes) {
    has_asked_all = tell_node(*each, actors::confirm_arrival{pending}) && has_asked_all;
    patience = std::max(patience, each->settings().close_timeout);
  }
  const bool is_confirmed = repeat_until(patience, [&] {
    for (const std::shared_ptr<engine>& each : lanes)
      each->progress().poll_engine_only();
    return pending.use_count() == 1;
  });
  if (!has_asked_all || !is_confirmed)
    drivers::logger::error("{}: its last messages may be lost: it exits {}",
                           own_name(*lanes.front()),
                           has_asked_all ? "before a peer has answered, after close_timeout"
                                         : "amid a call of Troupe's, or beside a long handler");
  if (has_asked_all && actors::lane::served() == nullptr && !actors::is_asleep_in_wait)
    return;
  if (has_asked_all)
    report_unfinished_sends(lanes);
  abandon_lanes(lanes);
}

void report_unfinished_sends(std::span<const std::shared_ptr<engine>> lanes) {
  for (const std::shared_ptr<engine>& each : lanes) {
    const auto say = [name = own_name(*each)](std::span<const actors::operation_ref> held) {
      const auto sends = std::ranges::count_if(
          held, [](const operation* op) { return op->is_tagged_send() && op->is_callers(); });
      if (sends != 0)
        drivers::logger::error("{}: its exit loses the unfinished sends ({}); wait for "
                               "them, or close the node first",
                               name, sends);
    };
    tell_node(*each, actors::report_waits{std::make_shared<actors::stall_report>(
                         each->known(), std::function{say})});
  }
}

} // namespace troupe::detail
