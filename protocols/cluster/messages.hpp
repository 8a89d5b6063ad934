// What the members of a cluster, and those who would join, say to each other. Any message may be
// lost, delayed or repeated.
#pragma once

#include <set>
#include <variant>

#include "protocols/cluster/view.hpp"

namespace troupe::clusters {

/// By rank, for how many more milliseconds a member may hold a lease.
using lease_times = std::vector<std::uint32_t>;

/// One round of a leader's heartbeats. Whoever acknowledges it promises not to remove the
/// `holders`.
struct beat {
  member_rank leader = 0;
  std::uint64_t round = 0;
  member_set holders = {};     ///< Those that have acknowledged the round before.
  std::uint64_t confirmed = 0; ///< The last round that a quorum has acknowledged, and its holders.
  member_set confirmed_holders = {};
  bool expects_newcomers = false;
};

struct beat_ack {
  member_rank leader = 0;
  std::uint64_t round = 0;
  member_set senders = {};
  member_set heard = {}; ///< Those that any sender has lately seen among holders.
};

/// The next view, and the leases that live on into it.
struct decision {
  view next;
  lease_times leases = {};
};

// Paxos, for one change of view.

struct prepare {
  std::uint64_t ballot = 0;
};

struct prepared {
  std::uint64_t ballot = 0;
  lease_times leases = {};
  std::uint64_t accepted_in = 0;
  std::optional<decision> accepted = {};
};

struct accept {
  std::uint64_t ballot = 0;
  decision value = {};
};

struct accepted {
  std::uint64_t ballot = 0;
};

/// The sender has prepared for this higher ballot.
struct outbid {
  std::uint64_t ballot = 0;
};

/// What a node wants of the next view. If it is not in the present one, it wants to join.
struct change_request {
  member_entry who;
  std::set<std::string> offers = {};
  bool is_leaving = false; ///< It has stopped serving for good.
  std::map<peer, departure> dead = {};
};

/// Where a node stands. The envelope has its cluster.
struct node_status {
  member_entry who;
  std::string asked_at = {}; ///< The address to which the question went.
  bool is_question = false;
  std::uint64_t seeds = 0; ///< A hash of its setting `join`, or 0 if it has none.
  std::uint64_t founded = 0;
  bool is_established = false;
  bool is_serving = false;
  bool knows_of_cluster = false; ///< It has been removed from one that may still serve.
};

/// Answers a message for the node `id`, which was at `address` and is no longer in the cluster.
struct absent {
  peer id{};
  std::string address = {};
};

/// Answers a request to join.
struct join_refused {
  bool is_full = false; ///< Otherwise the applicant was removed, and needs a new identity.
};

/// Its envelope shows that the sender needs a later view.
struct behind {};

struct envelope {
  using body_type = std::variant<beat, beat_ack, decision, prepare, prepared, accept, accepted,
                                 outbid, change_request, node_status, absent, join_refused, behind>;

  peer from{};
  peer to{};                 ///< 0 for whoever is at the address.
  std::uint64_t cluster = 0; ///< The sender's, or 0.
  std::uint64_t view_number = 0;
  body_type body = behind{};
};

class network {
public:
  virtual ~network() = default;

  /// If `to` has no address, the message goes back the way that node's last message came.
  virtual void send(const member_entry& to, envelope message) = 0;
};

// clang-format off
inline auto fields(beat& it) {
  return std::tie(it.leader, it.round, it.holders, it.confirmed, it.confirmed_holders, it.expects_newcomers);
}
inline auto fields(beat_ack& it) { return std::tie(it.leader, it.round, it.senders, it.heard); }
inline auto fields(decision& it) { return std::tie(it.next, it.leases); }
inline auto fields(prepared& it) { return std::tie(it.ballot, it.leases, it.accepted_in, it.accepted); }
inline auto fields(accept& it) { return std::tie(it.ballot, it.value); }
inline auto fields(change_request& it) { return std::tie(it.who, it.offers, it.is_leaving, it.dead); }
inline auto fields(node_status& it) {
  return std::tie(it.who, it.asked_at, it.is_question, it.seeds, it.founded, it.is_established, it.is_serving,
                  it.knows_of_cluster);
}
inline auto fields(absent& it) { return std::tie(it.id, it.address); }
inline auto fields(join_refused& it) { return std::tie(it.is_full); }
inline auto fields(behind& /*it*/) { return std::tie(); }
inline auto fields(envelope& it) { return std::tie(it.from, it.to, it.cluster, it.view_number, it.body); }
inline bool is_possible(const decision& it) { return it.leases.size() == it.next.members.size(); }
// clang-format on

} // namespace troupe::clusters
