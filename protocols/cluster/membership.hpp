#pragma once

#include <memory>

#include "protocols/cluster/pending_changes.hpp"
#include "protocols/cluster/seed_table.hpp"
#include "protocols/cluster/view_change.hpp"

namespace troupe::clusters {

/// The life of one identity in a cluster: it joins or founds one, follows its views, and ends. A
/// node that rejoins makes a new `membership`. docs/architecture.md#membership has the reasoning.
///
/// Call `advance` after any other call, and at `next_turn`.
class membership {
public:
  /// What an identity passes on to the next.
  struct memory {
    std::vector<std::string> last_members = {}; ///< Addresses of the members that it knew.
    bool knows_of_cluster = false;
  };

  struct terms {
    member_entry self;
    duration timeout;
    duration epoch;          ///< Added to a `time_point`, it gives the time since 1970.
    std::uint64_t seeds = 0; ///< As in a `node_status`.
    bool has_seed_list = false;
    memory remembered = {};
  };

  enum class ending : std::uint8_t {
    removed,    ///< By the others.
    left,       ///< As it was told to.
    unlinked,   ///< It has left since its link to an older member had ended.
    superseded, ///< It has given its cluster up for another.
    defunct,    ///< Too many of its cluster have died.
    refused,    ///< The cluster is full.
  };

  membership(terms given, network& wire, time_point now);
  membership(const membership&) = delete;
  membership& operator=(const membership&) = delete;
  ~membership();

  void advance(time_point now);
  time_point next_turn() const noexcept;
  void hear(const envelope& message, time_point now);

  /// Until this is called, the node neither joins nor founds. With no seeds, it founds at once.
  void set_seeds(std::vector<std::string> seeds, time_point now);
  void note_unreachable(const std::string& address) { seeds_.note_unreachable(address); }

  /// A member has `died`, as its own host has seen, or has been `declared_dead`.
  void note_dead(peer id, departure how, time_point now);

  /// The link to a member has ended. That is final, so one of its ends needs a new identity.
  void note_unlinked(peer id, time_point now);

  /// Sends a member of the view a message, which its launcher answers if it has died.
  void probe(peer id);

  void offer(std::string role);
  void drain();

  /// Stops serving, and has the others remove this member. Unless all that it hosted `has_stopped`,
  /// its actors first get as long to stop as at the end of a lease.
  void leave(time_point now, bool has_stopped = true);

  peer id() const noexcept { return request_.who.id; }

  /// The view; null before this node has been admitted.
  const view* current() const noexcept;

  /// The time until which this member may serve.
  time_point serves_until() const noexcept;

  /// The members of its view that nobody here has heard of for the time of a lease.
  std::vector<peer> unreachable(time_point now) const;

  /// The members of its view whose links have ended.
  const std::map<peer, time_point>& unlinked() const noexcept { return unlinked_; }

  /// The addresses of two seeds that serve in different clusters and have different seeds.
  std::optional<std::pair<std::string, std::string>> conflict() const;

  const seed_table& seeds() const noexcept { return seeds_; }
  std::optional<ending> ended() const noexcept { return ended_; }
  const memory& passed_on() const noexcept { return passed_on_; }

private:
  struct view_state;

  timing times() const noexcept;
  void send(const member_entry& to, envelope::body_type body);
  void hear_outsider(const envelope& message, time_point now);
  void hear_decision(const decision& made, time_point now);
  void hear_from_member(const envelope& message, member_rank from, time_point now);
  void hear_status(const envelope& message, const node_status& heard, time_point now);
  void hear_applicant(const change_request& asked, time_point now);
  void hear_absent(const absent& heard, time_point now);
  decision as_decision(time_point now) const;
  node_status own_status(time_point now) const;
  void announce(const decision& made, time_point now);
  void install(const decision& made, time_point now);
  void take(const change_request& heard, time_point now);
  void mark_dead(time_point now);
  void send_to_leaders(const change_request& asked);
  void tick(time_point now);
  void ask_seeds(time_point now);
  void seek_cluster(time_point now);
  void found(time_point now);
  void review_cluster(time_point now);
  void yield_if_younger(const seed_table::answer& other, time_point now);
  void review_links(time_point now);
  void begin_leaving(ending why, time_point now, duration grace);
  void step(time_point now);
  void read_loopback(time_point now);
  bool covers_seeds(const member_set& some) const;
  decision plan_next_view(const lease_times& running, time_point now) const;
  std::optional<decision> propose(const member_set& answered, const lease_times& running);
  void end(ending why, bool knows_of_cluster);

  terms terms_;
  network& wire_;
  change_request request_;
  seed_table seeds_;
  pending_changes changes_;
  std::unique_ptr<view_state> in_view_;
  std::vector<envelope> loopback_; ///< The messages that this member has sent to itself.
  std::map<peer, time_point> unlinked_;
  time_point now_;
  time_point tick_at_;
  time_point ask_at_;
  time_point seeds_set_at_;
  time_point served_at_;
  std::optional<ending> leaves_as_;
  time_point leave_at_ = time_point::max();
  bool has_news_ = false; ///< The next view may have to change.
  bool has_new_request_ = true;
  std::optional<ending> ended_;
  memory passed_on_;
};

} // namespace troupe::clusters
