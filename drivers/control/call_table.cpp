#include "drivers/control/call_table.hpp"

#include <algorithm>
#include <list>
#include <system_error>
#include <utility>

#include <fmt/format.h>

namespace troupe::drivers {

using protocols::loss;
using protocols::peer_id;

call_table::call_table(std::chrono::nanoseconds connect_timeout, const peer_directory& directory,
                       connection_table& connections, callbacks owner)
    : connect_timeout_{connect_timeout}, directory_{directory},
      connections_{connections}, owner_{std::move(owner)} {}

void call_table::start_call(peer_id peer, const peer_entry& entry) {
  calls_.try_emplace(peer, directory_.credentials_for(entry), peer, entry.at.endpoints(),
                     entry.reached_at, connect_timeout_);
}

void call_table::start_watch_call(peer_id peer, const peer_entry& entry) {
  start_call(peer, entry);
  watch_calls_.insert(peer);
}

/// After a cut, TCP may leave the old sockets idle for long. A new connection shows both ends at
/// once that the path works and the peer lives.
void call_table::call_afresh(peer_id peer) {
  const auto entry = directory_.find(peer);
  if (!entry || entry->local || connections_.is_finished(peer) ||
      connections_.connection_to(peer) == nullptr)
    return;
  if (const auto found = calls_.find(peer); found != calls_.end()) {
    constexpr std::chrono::milliseconds longest_round_trip{300};
    if (!watch_calls_.contains(peer) || !found->second.is_unanswered() ||
        clock::now() < found->second.began() + longest_round_trip)
      return;
    calls_.erase(found);
  }
  try {
    start_watch_call(peer, *entry);
  } catch (const std::system_error&) {
    watch_calls_.erase(peer); // The failure is this node's own, and the next tick tries again.
  }
}

void call_table::list(std::vector<pollfd>& sockets) const {
  for (const auto& [peer, each] : calls_)
    each.list(sockets);
}

call_table::clock::time_point call_table::next_turn() const {
  auto next = clock::time_point::max();
  for (const auto& [peer, each] : calls_)
    next = std::min(next, each.next_turn());
  return next;
}

void call_table::call_remote_peers() {
  for (const peer_id peer : std::exchange(to_call_, {})) {
    watch_calls_.erase(peer);
    try {
      if (const auto entry = directory_.find(peer))
        start_call(peer, *entry);
      else
        owner_.queue_news(peer, loss{loss::kind::vanished, "has gone, or was never known here"});
    } catch (const std::system_error& failure) {
      owner_.lose(peer,
                  {loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
  }
  for (auto next = calls_.begin(); next != calls_.end();) {
    auto& [peer, each] = *next;
    if (const auto known = routes_.find(peer);
        known != routes_.end() && !watch_calls_.contains(peer) &&
        std::ranges::none_of(known->second, [](const auto& its) { return its.plan.has_value(); }))
      each.hurry();
    std::list<connection> proven;
    each.serve(proven);
    for (connection& conn : proven)
      owner_.serve(conn);
    connections_.adopt(proven);
    if (!each.over()) {
      ++next;
      continue;
    }
    end_call(peer, each);
    next = calls_.erase(next);
  }
}

void call_table::end_call(peer_id peer, const call& over) {
  const connection* const conn = connections_.connection_to(peer);
  if (watch_calls_.erase(peer) != 0) {
    // A silent peer is called again, until the failure detector gives up.
    if (conn == nullptr && !over.met_silence())
      owner_.give_up_watching(peer);
    return;
  }
  if (connections_.is_finished(peer))
    return;
  const std::vector<proven_route>& known = routes_[peer];
  const bool has_ever_dialled =
      std::ranges::any_of(known, [](const proven_route& each) { return each.plan.has_value(); });
  // Failing all else, the routes that were proved earlier serve: by the peer, which may be the only
  // end that can call, or for another lane, under a key that has been retired since.
  const bool falls_back = conn != nullptr && (!has_ever_dialled || introduced_.contains(peer));
  control_plane::reached found;
  for (const proven_route& each : known)
    if (over.has_succeeded() ? each.plan && each.when >= over.began() : falls_back)
      found.routes.push_back(each.route);
  if (found.routes.empty())
    return owner_.lose(peer, over.failure());
  owner_.queue_news(peer, std::move(found));
}

bool call_table::note_routes(connection& conn) {
  const std::vector<protocols::ip_route> proven = conn.take_routes();
  if (proven.empty())
    return false;
  std::vector<proven_route>& known = routes_[*conn.peer()];
  for (const protocols::ip_route& route : proven) {
    std::erase_if(known, [&](const proven_route& each) { return each.route == route; });
    if (known.size() < max_routes)
      known.push_back({route, conn.plan() != nullptr ? std::optional{*conn.plan()} : std::nullopt});
  }
  return true;
}

void call_table::forget(peer_id peer) {
  std::erase(to_call_, peer);
  calls_.erase(peer);
  watch_calls_.erase(peer);
  routes_.erase(peer);
  introduced_.erase(peer);
}

} // namespace troupe::drivers
