#include "drivers/control/peer_directory.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "drivers/ip/interfaces.hpp"
#include "drivers/join/gather.hpp"

namespace troupe::drivers {

using protocols::peer_id;

peer_directory::peer_directory(const job_session& session, const protocols::settings& settings)
    : session_{session}, max_outsiders_{static_cast<std::size_t>(settings.max_peers)} {}

/// A client uses only the address that it was given, which may be all that it can reach. If it has
/// proved only a key for clients, it shares no memory with the server and treats the server as
/// restricted, since any other client could be posing as the server.
peer_entry peer_directory::entry_for(const server_record& server, keyring keys) {
  const bool local = server.member.at.host == host_identity() && !server.took_client_key;
  return {client_ticket(), server.member.id,      local, {}, server.reached_at,
          std::move(keys), server.took_client_key};
}

void peer_directory::add(peer_id peer, peer_entry entry) {
  outsiders_.emplace(peer, std::move(entry));
}

/// A member that has called first is known already, but not where it listens.
void peer_directory::meet(const member_record& member, std::optional<ip_endpoint> reached_at) {
  outsiders_.insert_or_assign(member.id, peer_entry{session_.pass, member.id,
                                                    member.at.host == session_.service->at.host,
                                                    member.at, reached_at});
}

/// A call between two jobs proves the key of the callee's job.
void peer_directory::meet(const rank_record& rank, bool is_local) {
  if (!session_.pass.universe().contains(rank.id))
    outsiders_.insert_or_assign(
        rank.id, peer_entry{session_.pass, rank.id, is_local, rank.at, {}, only_key(rank.key)});
}

bool peer_directory::admit_outsider(connection& conn) {
  if (outsiders_.size() >= max_outsiders_) {
    conn.end(fmt::format("the callee has {} peers outside its job, which is its max_peers",
                         max_outsiders_));
    return false;
  }
  outsiders_.emplace(*conn.peer(), peer_entry{.pass = {0, 0, 1, 0, conn.called_as(), {}},
                                              .listener = {},
                                              .local = !conn.channel().is_tcp(),
                                              .is_restricted = conn.has_client_key()});
  return true;
}

std::optional<peer_entry> peer_directory::find(peer_id peer) const {
  const protocols::membership universe = session_.pass.universe();
  if (!universe.contains(peer)) {
    const auto found = outsiders_.find(peer);
    return found != outsiders_.end() ? std::optional{found->second} : std::nullopt;
  }
  if (session_.contacts.empty())
    return peer_entry{session_.pass, peer, true};
  const auto contact_of = [&](int rank) {
    return session_.contacts[static_cast<std::size_t>(rank)];
  };
  const contact theirs = contact_of(universe.rank_of(peer));
  return peer_entry{session_.pass, peer, theirs.host == contact_of(session_.pass.rank).host,
                    theirs};
}

/// A client, and a client's server, call this node by another name.
bool peer_directory::is_in_job_or_cluster(peer_id peer) const {
  const auto entry = find(peer);
  return entry && entry->pass.self() == session_.pass.self() && !is_of_other_job(peer);
}

bool peer_directory::leads(peer_id peer) const {
  const auto entry = find(peer);
  return entry && entry->pass.self() < peer;
}

/// The ring is the job's, or else the cluster's.
peer_id peer_directory::successor_of(peer_id from) const {
  const protocols::membership universe = session_.pass.universe();
  const peer_id self = session_.pass.self();
  if (universe.size > 1)
    return universe.peer_of((universe.rank_of(from) + 1) % universe.size);
  const auto found = outsiders_.upper_bound(from);
  if (from < self)
    return found != outsiders_.end() ? std::min(found->first, self) : self;
  if (found != outsiders_.end())
    return found->first;
  return outsiders_.empty() ? self : std::min(outsiders_.begin()->first, self);
}

void peer_directory::load_interfaces() {
  if (interfaces_ == nullptr)
    interfaces_ = std::make_shared<const std::vector<interface_address>>(rail_addresses());
}

credentials peer_directory::credentials_for(const peer_entry& entry) const {
  return {entry.pass, entry.keys ? entry.keys : session_.keys, interfaces_};
}

} // namespace troupe::drivers
