#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "drivers/control/connection.hpp"
#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// How a peer is reached.
struct peer_entry {
  ticket pass;                 ///< Its `self` is what the peer calls this node.
  protocols::peer_id listener; ///< Names the peer's socket on this host.
  bool local;
  contact at = {};
  std::optional<ip_endpoint> reached_at = {};
  keyring keys = {}; ///< Empty if this node's own keys apply.
  bool is_restricted = false;
};

/// The peers that a node knows: the ranks of its job, and outsiders, which are its clients, its
/// servers, the members of its cluster and the ranks of other jobs. The control plane's mutex
/// guards it.
class peer_directory {
public:
  peer_directory(const job_session& session, const protocols::settings& settings);

  /// How this node reaches `server` as its client.
  static peer_entry entry_for(const server_record& server, keyring keys);

  void add(protocols::peer_id peer, peer_entry entry);
  void meet(const member_record& member, std::optional<ip_endpoint> reached_at);
  void meet(const rank_record& rank, bool is_local);

  /// Returns false if the caller, which has sent its first endpoint address, is refused.
  bool admit_outsider(connection& conn);

  void forget(protocols::peer_id peer) { outsiders_.erase(peer); }

  std::optional<peer_entry> find(protocols::peer_id peer) const;
  bool is_outsider(protocols::peer_id peer) const { return outsiders_.contains(peer); }

  /// Whether `peer` is a rank of this node's job, or a member of its cluster.
  bool is_in_job_or_cluster(protocols::peer_id peer) const;

  /// Whether it is a rank of a job that has been merged with this node's.
  bool is_of_other_job(protocols::peer_id peer) const {
    return !session_.service && !is_client_id(peer) && is_outsider(peer);
  }

  /// True at exactly one end of each link.
  bool leads(protocols::peer_id peer) const;

  /// Who follows `from` in the ring of all peers, this node included.
  protocols::peer_id successor_of(protocols::peer_id from) const;

  /// Lists the interfaces with a rail, unless that has been done. TCP needs them.
  void load_interfaces();

  /// What this node answers a call with.
  credentials own_credentials() const { return {session_.pass, session_.keys, interfaces_}; }

  /// What it calls a peer with.
  credentials credentials_for(const peer_entry& entry) const;

  /// Null until TCP is in use.
  const std::vector<interface_address>* interfaces() const noexcept { return interfaces_.get(); }

private:
  const job_session& session_;
  std::size_t max_outsiders_;
  std::map<protocols::peer_id, peer_entry> outsiders_;
  std::shared_ptr<const std::vector<interface_address>> interfaces_;
};

} // namespace troupe::drivers
