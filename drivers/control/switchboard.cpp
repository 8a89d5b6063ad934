#include "drivers/control/switchboard.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/service_thread.hpp"

namespace troupe::drivers {

using protocols::loss;
using protocols::peer_id;

switchboard::switchboard(seat place, handlers report)
    : seat_{std::move(place)}, report_{std::move(report)}, hears_launcher_{seat_.launcher} {
  checked(::sodium_init(), "cannot start libsodium");
}

void switchboard::start() {
  if (seat_.listener)
    thread_ = start_service_thread("troupe.control", [this] { run(); });
}

void switchboard::stop() noexcept {
  if (!thread_.joinable())
    return;
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  bell_.ring();
  thread_.join();
}

void switchboard::introduce(peer_id peer, card mine) {
  const std::lock_guard lock{mutex_};
  // If the peer's card is here, sends are about to succeed, and it needs this one to receive them.
  if (!finished_.contains(peer) && !try_send(peer, mine))
    unsent_.emplace(peer, std::move(mine));
  bell_.ring();
}

bool switchboard::try_send(peer_id peer, const card& mine) {
  const auto line = std::ranges::find_if(lines_, [&](const connection& each) {
    return each.peer() == peer && each.trusted() && !each.ended();
  });
  if (line != lines_.end())
    line->send(mine);
  return line != lines_.end();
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
      send_frame(line.socket(), frame_kind::goodbye);
    return true;
  });
}

void switchboard::leave() {
  const std::lock_guard lock{mutex_};
  for (const connection& line : lines_)
    send_frame(line.socket(), frame_kind::goodbye);
  send_frame(seat_.launcher, frame_kind::goodbye);
  lines_.clear();
  unsent_.clear();
  seat_.listener = {};
  stopping_ = true;
  bell_.ring();
}

void switchboard::abort(int code) const noexcept {
  send_frame(seat_.launcher, frame_kind::abort, body_of(code));
}

void switchboard::run() {
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    std::vector<pollfd> sockets{{bell_.get(), POLLIN, 0},
                                {seat_.listener.get(), POLLIN, 0},
                                {hears_launcher_ ? seat_.launcher.get() : -1, POLLIN, 0}};
    for (const connection& line : lines_)
      sockets.push_back({line.socket().get(), POLLIN, 0});
    lock.unlock();
    ::poll(sockets.data(), sockets.size(), -1);
    lock.lock();
    if (stopping_)
      return;
    bell_.clear();
    std::set<int> ready;
    for (const pollfd& each : sockets)
      if (each.revents != 0)
        ready.insert(each.fd);
    serve_ready(ready);
    auto cards = std::exchange(cards_, {});
    auto losses = std::exchange(losses_, {});
    lock.unlock();
    for (auto& [peer, theirs] : cards)
      report_.on_card(peer, std::move(theirs));
    for (auto& [peer, why] : losses)
      report_.on_gone(peer, std::move(why));
    lock.lock();
  }
}

void switchboard::serve_ready(const std::set<int>& ready) {
  if (ready.contains(seat_.listener.get()))
    accept_calls();
  for (connection& line : lines_)
    if (ready.contains(line.socket().get()))
      serve(line);
  call_peers();
  for (connection& line : lines_)
    if (line.ended() && line.speaks_for_peer() && !finished_.contains(*line.peer()))
      lose(*line.peer(), *line.ended());
  if (ready.contains(seat_.launcher.get()))
    hear_launcher();
  drop_finished();
  lines_.remove_if([](const connection& line) { return line.ended().has_value(); });
}

void switchboard::accept_calls() {
  for (;;) {
    descriptor socket{::accept4(seat_.listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    const int failure = errno;
    // A lack of descriptors is reported even when nobody is calling.
    if (pollfd waiting{seat_.listener.get(), POLLIN, 0};
        !socket && (failure == EAGAIN || failure == ECONNABORTED || ::poll(&waiting, 1, 0) == 0))
      return;
    const auto stranger = [](const connection& line) { return !line.speaks_for_peer(); };
    if (!socket) {
      // Out of descriptors. Waiting callers would hang, so they are turned away for good.
      fmt::print(stderr, "troupe: rank {}: cannot accept more peers: {}; see ulimit -n\n",
                 seat_.pass.rank, std::strerror(failure));
      seat_.listener = {};
      return;
    }
    if (std::cmp_greater_equal(std::ranges::count_if(lines_, stranger), max_strangers))
      lines_.erase(std::ranges::find_if(lines_, stranger));
    lines_.emplace_back(seat_.pass, std::move(socket));
  }
}

void switchboard::hear_launcher() {
  frame received;
  receipt got = receipt::nothing;
  while ((got = receive_frame(seat_.launcher, received)) == receipt::frame) {
    const auto news = received.as<ending>();
    if (received.kind == frame_kind::ended && news && seat_.pass.world().has_rank(news->rank))
      lose(seat_.pass.world().peer_of(news->rank),
           news->wait_status == 0 ? loss{loss::kind::vanished, "has ended without closing its node"}
                                  : loss{loss::kind::crashed, describe_ending(news->wait_status)});
  }
  hears_launcher_ = got != receipt::closed;
}

/// Sends each card that has a trusted connection, and calls each peer that has none on the way.
void switchboard::call_peers() {
  std::vector<std::pair<peer_id, loss>> unreachable;
  std::erase_if(unsent_, [&](const auto& entry) {
    if (try_send(entry.first, entry.second))
      return true;
    const bool calling = std::ranges::any_of(lines_, [&](const connection& line) {
      return line.peer() == entry.first && line.speaks_for_peer();
    });
    try {
      if (!calling)
        lines_.emplace_back(seat_.pass, entry.first);
    } catch (const std::system_error& failure) {
      unreachable.emplace_back(
          entry.first,
          failure.code() == std::errc::connection_refused
              ? loss{loss::kind::left, "has ended"}
              : loss{loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
    return false;
  });
  for (auto& [peer, why] : unreachable)
    lose(peer, std::move(why));
}

void switchboard::serve(connection& line) {
  line.serve();
  if (auto theirs = line.take_card(); theirs && !finished_.contains(*line.peer()))
    cards_.emplace_back(*line.peer(), std::move(*theirs));
}

void switchboard::lose(peer_id peer, loss why) {
  // Its card, or its last word, may still wait on another socket.
  bool said = why.how == loss::kind::crashed;
  for (connection& line : lines_) {
    if (line.peer() != peer)
      continue;
    serve(line);
    if (!said && line.ended() && (line.trusted() || (line.speaks_for_peer() && line.explained()))) {
      why = *line.ended();
      said = line.explained();
    }
  }
  finished_.emplace(peer, "it has been taken for lost");
  unsent_.erase(peer);
  send_frame(seat_.launcher, frame_kind::saw_gone, body_of(seat_.pass.world().rank_of(peer)));
  losses_.emplace_back(peer, std::move(why));
}

} // namespace troupe::drivers
