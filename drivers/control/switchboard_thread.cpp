// What a switchboard's thread does.

#include <sys/socket.h>

#include <algorithm>

#include <fmt/format.h>

#include "drivers/control/switchboard.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;
using protocols::peer_id;

bool is_stranger(const connection& line) {
  return !line.speaks_for_peer();
}

/// A caller on this host that is silent is a stopped rank, which may yet go on.
bool can_time_out(const connection& line) {
  return is_stranger(line) && line.line().is_tcp();
}

} // namespace

void switchboard::run() {
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    std::vector<pollfd> sockets = awaited();
    const clock::duration left = std::max(next_deadline() - clock::now(), clock::duration{});
    lock.unlock();
    await_any(sockets, left);
    lock.lock();
    if (stopping_)
      return;
    bell_.clear();
    std::set<int> ready;
    for (const pollfd& each : sockets)
      if (each.revents != 0)
        ready.insert(each.fd);
    serve_ready(ready);
    served_.notify_all();
    auto heard = std::exchange(news_, {});
    lock.unlock();
    for (auto& [peer, what] : heard)
      report_(peer, std::move(what));
    lock.lock();
  }
}

std::vector<pollfd> switchboard::awaited() const {
  std::vector<pollfd> sockets{{bell_.get(), POLLIN, 0},
                              {hears_launcher_ ? seat_.launcher.get() : -1, POLLIN, 0}};
  for (const descriptor& listener : seat_.listeners)
    sockets.push_back({clock::now() >= accept_at_ ? listener.get() : -1, POLLIN, 0});
  for (const connection& line : lines_)
    sockets.push_back(line.awaited());
  for (const auto& [peer, each] : calls_)
    each.list(sockets);
  return sockets;
}

switchboard::clock::time_point switchboard::next_deadline() const {
  auto next = ring_is_broken_ ? clock::now() : next_tick_;
  if (short_since_)
    next = std::min(next, std::max(accept_at_, clock::now() + std::chrono::milliseconds{20}));
  for (const connection& line : lines_)
    if (can_time_out(line))
      next = std::min(next, line.began() + limits_.patience);
  for (const auto& [peer, each] : calls_)
    next = std::min(next, each.deadline());
  for (const auto& [peer, each] : suspects_)
    next = std::min(next, each.until);
  return next;
}

void switchboard::serve_ready(const std::set<int>& ready) {
  for (descriptor& listener : seat_.listeners)
    if (ready.contains(listener.get()))
      accept_calls(listener);
  for (connection& line : lines_)
    if (ready.contains(line.line().socket().get()))
      serve(line);
  call_remote_peers();
  call_local_peers();
  hear_rumours();
  for (connection& line : lines_)
    if (line.ended() && line.speaks_for_peer() && !finished_.contains(*line.peer()))
      line.was_cut() ? spread_loss(*line.peer(), *line.ended(), line.fell_silent())
                     : lose(*line.peer(), *line.ended());
  if (ready.contains(seat_.launcher.get()))
    hear_launcher();
  hear_rumours();
  end_suspicions();
  keep_watch();
  drop_finished();
  drop_strangers();
}

void switchboard::accept_calls(descriptor& listener) {
  for (;;) {
    descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    const int failure = errno;
    if (socket) {
      short_since_.reset();
      if (std::cmp_greater_equal(std::ranges::count_if(lines_, is_stranger), limits_.handshakes)) {
        const auto oldest = std::ranges::find_if(lines_, is_stranger);
        oldest->refuse(fmt::format(
            "{} newer callers have yet to prove themselves, which is the callee's max_handshakes",
            limits_.handshakes));
        lines_.erase(oldest);
      }
      lines_.emplace_back(seat_.pass, std::move(socket),
                          seat_.service ? connection::callers::any : connection::callers::ranks);
      continue;
    }
    // A lack of descriptors is reported even when nobody is calling.
    if (pollfd waiting{listener.get(), POLLIN, 0};
        (failure != EMFILE && failure != ENFILE) || ::poll(&waiting, 1, 0) == 0)
      return short_since_.reset();
    if (const auto oldest = std::ranges::find_if(lines_, can_time_out); oldest != lines_.end()) {
      lines_.erase(oldest);
      return;
    }
    return await_descriptors(listener, failure);
  }
}

/// Callers wait while the shortage may pass. Before they would take this node for lost, the spare
/// descriptor serves to tell each of them why it is refused.
void switchboard::await_descriptors(const descriptor& listener, int failure) {
  using namespace std::chrono_literals;
  short_since_ = short_since_.value_or(clock::now());
  accept_at_ = clock::now() + 20ms;
  if (clock::now() < *short_since_ + std::min(limits_.silence, limits_.patience) / 2)
    return;
  const std::string why =
      fmt::format("it cannot accept a peer: {}{}", std::strerror(failure), limit_behind(failure));
  spare_ = {};
  if (descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
    connection{seat_.pass, std::move(socket)}.refuse(why);
  spare_ = descriptor{::fcntl(bell_.get(), F_DUPFD_CLOEXEC, 0)};
  if (!std::exchange(has_refused_, true))
    logger::error("rank {}: {}", seat_.pass.rank, why);
}

void switchboard::hear_launcher() {
  frame received;
  receipt got = receipt::nothing;
  while ((got = receive_frame(seat_.launcher, received)) == receipt::frame) {
    const auto heard = received.as<ending>();
    if (received.kind == frame_kind::probe)
      send_frame(seat_.launcher, frame_kind::alive);
    if (received.kind == frame_kind::ended && heard && seat_.launched.has_rank(heard->rank))
      spread_loss(seat_.launched.peer_of(heard->rank),
                  heard->wait_status == 0
                      ? loss{loss::kind::vanished, "has ended without closing its node"}
                      : loss{loss::kind::crashed, describe_ending(heard->wait_status)},
                  false);
  }
  hears_launcher_ = got != receipt::closed;
}

/// Sends each card that has a trusted connection, and calls each peer that has none on the way.
void switchboard::call_local_peers() {
  std::vector<std::pair<peer_id, loss>> unreachable;
  std::erase_if(unsent_, [&](const auto& entry) {
    if (connection* const line = line_to(entry.first)) {
      line->send(entry.second);
      return true;
    }
    try {
      if (const auto way = find(entry.first); way && !is_calling(entry.first))
        lines_.emplace_back(way->pass, dial(way->listener), entry.first);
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

void switchboard::call_remote_peers() {
  for (const peer_id peer : std::exchange(to_call_, {})) {
    watch_calls_.erase(peer);
    try {
      if (const auto way = find(peer))
        calls_.try_emplace(peer, way->pass, peer, way->at.endpoints(), limits_.patience);
      else
        news_.emplace_back(peer, loss{loss::kind::vanished, "has gone, or was never known here"});
    } catch (const std::system_error& failure) {
      lose(peer, {loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
  }
  for (auto next = calls_.begin(); next != calls_.end();) {
    auto& [peer, each] = *next;
    std::list<connection> proven;
    each.serve(proven);
    for (connection& line : proven)
      serve(line);
    lines_.splice(lines_.end(), proven);
    if (!each.over()) {
      ++next;
      continue;
    }
    end_call(peer, each);
    next = calls_.erase(next);
  }
}

void switchboard::end_call(peer_id peer, const drivers::call& over) {
  const connection* const line = line_to(peer);
  const auto any_line = [&](bool (connection::*has)() const noexcept) {
    return std::ranges::any_of(lines_, [&](const connection& each) {
      return each.peer() == peer && each.trusted() && (each.*has)();
    });
  };
  if (watch_calls_.erase(peer) != 0) {
    // A silent one is called again, until the lookout gives up.
    if (line == nullptr && !over.met_silence())
      give_up_watching(peer);
  } else if (!over.routes().empty()) {
    news_.emplace_back(peer, reached{over.routes()});
  } else if (line != nullptr &&
             (!any_line(&connection::is_outgoing) || any_line(&connection::has_had_card))) {
    // Only the peer can call, and its line shows a route.
    const descriptor& socket = line->line().socket();
    news_.emplace_back(
        peer, reached{{{near_end(socket).address.text(), far_end(socket).address.text()}}});
  } else if (!finished_.contains(peer)) {
    lose(peer, over.failure());
  }
}

void switchboard::serve(connection& line) {
  line.serve();
  if (!line.trusted() || finished_.contains(*line.peer()))
    return;
  if (needs_watcher() && informed_.insert(*line.peer()).second)
    repeat_rumours(line);
  if (line.take_sign_of_life())
    lookout_.hear(*line.peer());
  while (auto theirs = line.take_card()) {
    if (line.line().is_tcp())
      limit_silence(line.line().socket(), limits_.silence);
    if (!find(*line.peer()) && outsiders_.size() >= limits_.outsiders)
      return line.end(
          fmt::format("the callee has {} clients and fellow members, which is its max_peers",
                      limits_.outsiders));
    if (!find(*line.peer()))
      outsiders_.emplace(
          *line.peer(),
          acquaintance{ticket{0, 0, 1, 0, line.called_as(), {}}, {}, !line.line().is_tcp()});
    // The lane may have ended while there was no socket on which to say so.
    if (const auto ended = ended_lanes_.find(*line.peer());
        ended != ended_lanes_.end() && ended->second.contains(theirs->lane))
      send_lane_end(*line.peer(), theirs->lane);
    else
      news_.emplace_back(*line.peer(), std::move(*theirs));
  }
  for (const frame& received : line.take_frames())
    hear(line, received);
}

void switchboard::hear(connection& line, const frame& received) {
  const peer_id peer = *line.peer();
  const auto lane = received.as<protocols::lane_key>();
  const auto order = received.as<abortion>();
  if (received.kind == frame_kind::probe) {
    line.line().send(frame_kind::alive);
  } else if (received.kind == frame_kind::leaving && needs_watcher()) {
    leavers_.insert(peer);
    wards_.erase(peer);
    give_up_watching(peer);
  } else if (received.kind == frame_kind::watched) {
    wards_.erase(peer);
  } else if (received.kind == frame_kind::rumour) {
    heard_rumours_.emplace_back(peer, frame{received.kind, received.body});
  } else if (received.kind == frame_kind::ready && lane) {
    news_.emplace_back(peer, confirmed{*lane});
  } else if (received.kind == frame_kind::lane_end && lane && find(peer)) {
    const std::string complaint = received.text().substr(sizeof *lane);
    news_.emplace_back(peer, lane_ended{*lane, complaint.empty()
                                                   ? loss{loss::kind::left, "has closed its node"}
                                                   : loss{loss::kind::vanished,
                                                          "has refused the link: " + complaint}});
  } else if (received.kind == frame_kind::inquiry && seat_.service) {
    line.line().send(frame_kind::identity, body_of(*seat_.service));
  } else if (received.kind == frame_kind::abort && order && seat_.pass.universe().contains(peer)) {
    spread(*order);
  }
}

void switchboard::end_suspicions() {
  std::erase_if(suspects_, [&](const auto& entry) {
    const auto& [peer, doubt] = entry;
    if (clock::now() < doubt.until)
      return false;
    if (finished_.emplace(peer, doubt.complaint).second)
      lose(peer, {loss::kind::vanished, "cannot be reached: " + doubt.complaint});
    return true;
  });
}

/// Also forgets the lines that have ended.
void switchboard::drop_strangers() {
  lines_.remove_if([&](const connection& line) {
    if (is_stranger(line) && !line.mismatch().empty() && !std::exchange(warned_, true))
      log_.warning("rank {}: turned a caller away: {}", seat_.pass.rank, line.mismatch());
    return line.ended() || (can_time_out(line) && clock::now() >= line.began() + limits_.patience);
  });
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
  // A caller that only inquired, or gave up early, was never a peer.
  if (!find(peer))
    return;
  finished_.emplace(peer, "it has been taken for lost");
  unsent_.erase(peer);
  lookout_.forget(peer);
  wards_.erase(peer);
  ring_is_broken_ = ring_is_broken_ || !seat_.has_one_launcher();
  report_departure(peer);
  news_.emplace_back(peer, std::move(why));
}

} // namespace troupe::drivers
