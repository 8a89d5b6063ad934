#include "drivers/control/connection_table.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "drivers/ip/interfaces.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

using protocols::peer_id;

bool is_stranger(const connection& conn) {
  return !conn.trusted() && !conn.speaks_for_peer();
}

/// A caller on this host that is silent is a stopped rank, which may yet go on.
bool can_time_out(const connection& conn) {
  return is_stranger(conn) && conn.channel().is_tcp();
}

} // namespace

connection_table::connection_table(const job_session& session, const protocols::settings& settings,
                                   const peer_directory& directory, const doorbell& bell)
    : session_{session}, directory_{directory}, bell_{bell},
      connect_timeout_{settings.connect_timeout}, failure_timeout_{settings.failure_timeout},
      max_handshakes_{static_cast<std::size_t>(settings.max_handshakes)}, log_{settings} {}

connection* connection_table::connection_to(peer_id peer) {
  const auto conn = std::ranges::find_if(connections_, [&](const connection& each) {
    return each.peer() == peer && each.is_usable();
  });
  return conn != connections_.end() ? &*conn : nullptr;
}

bool connection_table::is_calling(peer_id peer) const {
  return std::ranges::any_of(connections_, [&](const connection& conn) {
    return conn.peer() == peer && conn.speaks_for_peer();
  });
}

void connection_table::list(std::vector<pollfd>& sockets) const {
  for (const descriptor& listener : session_.listeners)
    sockets.push_back({clock::now() >= accept_at_ ? listener.get() : -1, POLLIN, 0});
  for (const connection& conn : connections_)
    sockets.push_back(conn.awaited());
}

connection_table::clock::time_point connection_table::next_turn() const {
  auto next = clock::time_point::max();
  if (exhausted_since_)
    next = std::max(accept_at_, clock::now() + std::chrono::milliseconds{20});
  for (const connection& conn : connections_)
    if (can_time_out(conn))
      next = std::min(next, conn.began() + connect_timeout_);
  return next;
}

void connection_table::accept(const std::set<int>& ready) {
  for (const descriptor& listener : session_.listeners)
    if (ready.contains(listener.get()))
      accept_calls(listener);
}

void connection_table::accept_calls(const descriptor& listener) {
  for (;;) {
    descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    const int failure = errno;
    if (socket) {
      exhausted_since_.reset();
      if (std::cmp_greater_equal(std::ranges::count_if(connections_, is_stranger),
                                 max_handshakes_)) {
        const auto oldest = std::ranges::find_if(connections_, is_stranger);
        oldest->refuse(fmt::format(
            "{} newer callers have yet to prove themselves, which is the callee's max_handshakes",
            max_handshakes_));
        connections_.erase(oldest);
      }
      if (directory_.interfaces() != nullptr)
        answer_where_called(socket, *directory_.interfaces());
      connections_.emplace_back(directory_.own_credentials(), std::move(socket),
                                session_.service ? connection::callers::any
                                                 : connection::callers::ranks);
      continue;
    }
    // A lack of descriptors is reported even when nobody is calling.
    if (pollfd waiting{listener.get(), POLLIN, 0};
        (failure != EMFILE && failure != ENFILE) || ::poll(&waiting, 1, 0) == 0)
      return exhausted_since_.reset();
    if (const auto oldest = std::ranges::find_if(connections_, can_time_out);
        oldest != connections_.end()) {
      connections_.erase(oldest);
      return;
    }
    return await_descriptors(listener, failure);
  }
}

/// Callers wait while the shortage may pass. Before they would take this node for lost, the
/// reserved descriptor serves to tell each of them why it is refused.
void connection_table::await_descriptors(const descriptor& listener, int failure) {
  using namespace std::chrono_literals;
  exhausted_since_ = exhausted_since_.value_or(clock::now());
  accept_at_ = clock::now() + 20ms;
  if (clock::now() < *exhausted_since_ + std::min(failure_timeout_, connect_timeout_) / 2)
    return;
  const std::string why =
      fmt::format("it cannot accept a peer: {}{}", std::strerror(failure), limit_behind(failure));
  reserved_descriptor_ = {};
  if (descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
    connection{{session_.pass}, std::move(socket)}.refuse(why);
  reserved_descriptor_ = descriptor{::fcntl(bell_.get(), F_DUPFD_CLOEXEC, 0)};
  if (!std::exchange(has_refused_, true))
    logger::error("rank {}: {}", session_.pass.rank, why);
}

void connection_table::dial_local(peer_id peer, const peer_entry& entry) {
  connections_.emplace_back(directory_.credentials_for(entry), dial(entry.listener), peer);
}

std::list<connection> connection_table::take_member_calls() {
  std::list<connection> taken;
  for (auto next = connections_.begin(); next != connections_.end();)
    if (const auto each = next++; each->is_about_members())
      taken.splice(taken.end(), connections_, each);
  return taken;
}

bool connection_table::finish(peer_id peer, std::optional<std::string> complaint) {
  return finished_.emplace(peer, std::move(complaint)).second;
}

void connection_table::note_loss(const std::vector<std::byte>& gossip) {
  constexpr std::size_t most_first_losses = 16;
  if (first_losses_.size() < most_first_losses)
    first_losses_.push_back(gossip);
}

/// A peer that heard the goodbye before the deaths that led to it would blame this node.
void connection_table::tell_first_losses(const connection& conn) const {
  if (conn.trusted() && session_.pass.universe().contains(*conn.peer()))
    for (const auto& each : first_losses_)
      conn.channel().send(frame_kind::gossip, each);
}

void connection_table::say_goodbye(const connection& conn) const {
  tell_first_losses(conn);
  conn.channel().send(frame_kind::goodbye);
}

/// The connection that stays must be trusted at both ends already, or the peer would have none for
/// a moment.
void connection_table::end_spare_connections() {
  std::map<peer_id, const connection*> kept;
  for (const connection& conn : connections_)
    if (conn.is_usable() && conn.is_settled())
      kept.emplace(*conn.peer(), &conn);
  for (connection& conn : connections_) {
    const auto keeper = conn.is_usable() ? kept.find(*conn.peer()) : kept.end();
    if (keeper == kept.end() || keeper->second == &conn)
      continue;
    if (directory_.leads(keeper->first))
      conn.make_spare();
  }
}

/// A call can turn out to be from a finished peer later, and must get the same goodbye or
/// complaint.
void connection_table::drop_finished() {
  connections_.remove_if([&](const connection& conn) {
    const auto found = conn.peer() ? finished_.find(*conn.peer()) : finished_.end();
    if (found == finished_.end())
      return false;
    if (const std::optional<std::string>& complaint = found->second)
      conn.refuse(*complaint);
    else
      say_goodbye(conn);
    return true;
  });
}

/// Each caller and reason is logged once, so that one that keeps trying does not fill the log.
void connection_table::warn_of(const connection& refused) {
  constexpr std::size_t most_warnings = 100;
  const ip_address& from = refused.caller_address();
  const std::string text = fmt::format(
      "turned {} away: {}", from.is_unspecified() ? "a caller" : from.text(), refused.mismatch());
  if (warnings_.size() < most_warnings && warnings_.insert(text).second)
    log_.warning("{}: {}",
                 session_.service ? session_.service->address()
                                  : fmt::format("rank {}", session_.pass.rank),
                 text);
}

void connection_table::drop_strangers(absl::FunctionRef<void(peer_id)> forget_caller) {
  connections_.remove_if([&](const connection& conn) {
    if (is_stranger(conn) && !conn.mismatch().empty())
      warn_of(conn);
    const bool is_late = can_time_out(conn) && clock::now() >= conn.began() + connect_timeout_;
    if (is_late && !conn.ended())
      conn.refuse("the caller has not proved a key within the callee's connect_timeout");
    // A caller that only inquired leaves nothing else behind.
    if (conn.ended() && conn.speaks_for_peer() && !directory_.find(*conn.peer()) &&
        connection_to(*conn.peer()) == nullptr)
      forget_caller(*conn.peer());
    return conn.ended() || conn.attachment() || is_late;
  });
}

} // namespace troupe::drivers
