// What other threads ask of a switchboard.

#include "drivers/control/switchboard.hpp"

#include <algorithm>
#include <cstdlib>

#include <sodium.h>

#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using protocols::peer_id;

/// How long a goodbye, or the launcher's word, may trail the failure of a rail.
constexpr std::chrono::milliseconds last_word_time{200};

} // namespace

switchboard::switchboard(seat place, std::chrono::nanoseconds patience,
                         std::function<void(peer_id, news)> report)
    : seat_{std::move(place)}, patience_{patience}, report_{std::move(report)},
      hears_launcher_{seat_.launcher} {
  checked(::sodium_init(), "cannot start libsodium");
}

void switchboard::start() {
  if (!seat_.listeners.empty())
    thread_ = start_service_thread("troupe.control", [this] { run(); });
}

void switchboard::stop() noexcept {
  std::unique_lock lock{mutex_};
  stopping_ = true;
  seat_.manager.reset();
  lock.unlock();
  bell_.ring();
  if (thread_.joinable())
    thread_.join();
}

connection* switchboard::line_to(peer_id peer) {
  const auto line = std::ranges::find_if(lines_, [&](const connection& each) {
    return each.peer() == peer && each.trusted() && !each.ended();
  });
  return line != lines_.end() ? &*line : nullptr;
}

void switchboard::call(peer_id peer) {
  const std::lock_guard lock{mutex_};
  to_call_.push_back(peer);
  bell_.ring();
}

void switchboard::introduce(peer_id peer, card mine) {
  const std::lock_guard lock{mutex_};
  // If the peer's card is here, sends are about to succeed, and it needs this one to receive them.
  if (connection* const line = line_to(peer))
    line->send(mine);
  else if (!finished_.contains(peer) && shares_host(peer))
    unsent_.emplace(peer, std::move(mine));
  bell_.ring();
}

void switchboard::confirm(peer_id peer) {
  const std::lock_guard lock{mutex_};
  if (const connection* const line = line_to(peer))
    line->line().send(frame_kind::ready);
}

void switchboard::suspect(peer_id peer, std::string complaint) {
  const std::lock_guard lock{mutex_};
  suspects_.emplace(peer, suspicion{clock::now() + last_word_time, std::move(complaint)});
  bell_.ring();
}

void switchboard::hang_up(peer_id peer, const std::optional<std::string>& complaint) {
  const std::lock_guard lock{mutex_};
  finished_.emplace(peer, complaint);
  unsent_.erase(peer);
  drop_finished();
  // A socket closes only when the thread stops waiting on it.
  bell_.ring();
}

/// A call can turn out to be from a finished peer later, and must hear the same last word.
void switchboard::drop_finished() {
  lines_.remove_if([&](const connection& line) {
    const auto found = line.peer() ? finished_.find(*line.peer()) : finished_.end();
    if (found == finished_.end())
      return false;
    if (const std::optional<std::string>& complaint = found->second)
      line.refuse(*complaint);
    else
      line.line().send(frame_kind::goodbye);
    return true;
  });
}

void switchboard::leave() {
  const std::lock_guard lock{mutex_};
  for (const connection& line : lines_)
    line.line().send(frame_kind::goodbye);
  send_frame(seat_.launcher, frame_kind::goodbye);
  lines_.clear();
  calls_.clear();
  unsent_.clear();
  seat_.listeners.clear();
  stopping_ = true;
  bell_.ring();
}

void switchboard::abort(int code) noexcept {
  const std::lock_guard lock{mutex_};
  spread({code, seat_.pass.rank});
}

void switchboard::spread(const abortion& order) const noexcept {
  send_frame(seat_.launcher, frame_kind::abort, body_of(order));
  if (seat_.manager != nullptr)
    seat_.manager->abort(order.code);
  else if (seat_.launched.size < seat_.pass.size)
    for (const connection& line : lines_)
      if (line.trusted())
        line.line().send(frame_kind::abort, body_of(order));
  std::_Exit(order.code);
}

} // namespace troupe::drivers
