#include "actors/api/exit_flush.hpp"

#include <algorithm>
#include <thread>

#include "actors/api/engine.hpp"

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

/// Returns false if the lane stays busy.
bool ask_to_confirm(engine& runner, const std::shared_ptr<void>& pending) {
  constexpr std::chrono::milliseconds patience{500};
  actors::lane& home = runner.known().home;
  return repeat_until(patience, [&] {
    return home.has_stopped() || home.visit(false, [&] {
      home.deliver_and_settle(runner.node(), actors::confirm_arrival{pending});
    });
  });
}

} // namespace

void flush_before_exit(std::span<const std::shared_ptr<engine>> lanes) {
  const auto pending = std::make_shared<char>();
  bool has_asked_all = true;
  std::chrono::nanoseconds patience{};
  for (const std::shared_ptr<engine>& each : lanes) {
    has_asked_all = ask_to_confirm(*each, pending) && has_asked_all;
    patience = std::max(patience, each->settings().close_timeout);
  }
  const bool is_confirmed = repeat_until(patience, [&] {
    for (const std::shared_ptr<engine>& each : lanes)
      each->progress().poll_engine_only();
    return pending.use_count() == 1;
  });
  if (!has_asked_all || !is_confirmed)
    drivers::logger::error("the last messages of this process may be lost: it exits while {}",
                           has_asked_all ? "a peer has not answered within close_timeout"
                                         : "a lane is busy");
}

} // namespace troupe::detail
