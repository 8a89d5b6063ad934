#pragma once

#include "protocols/cluster/view_context.hpp"

namespace troupe::clusters {

/// One member's lease in one view, and what it has promised the others.
///
/// The oldest member sends rounds of heartbeats down a tree. A member that acknowledges one round
/// is a holder in the next. Once a quorum has acknowledged that too, its lease runs from its own
/// acknowledgement, which came before any of their promises began. Several leaders' rounds can run
/// at once, so a member whose lease is not being renewed leads rounds of its own.
class leases {
public:
  /// Takes over from `before`, which was this member's in an earlier view.
  leases(const view_context& own, const lease_times& running, time_point now, const leases* before);

  void advance(time_point now);
  time_point next_turn() const noexcept;
  void on(member_rank from, const beat& round, time_point now);
  void on(member_rank from, const beat_ack& heard, time_point now);

  /// Promises nothing more in this view, so that `running` stays true.
  void freeze(time_point now);

  /// Tells the members that newcomers may be admitted; see `knows_all_members`.
  void announce_newcomers() noexcept;
  bool has_announced_to(member_rank rank) const noexcept { return announced_to_.contains(rank); }

  /// While this is true and the lease runs, no later view has a member that this view lacks.
  bool knows_all_members() const noexcept { return !expects_newcomers_; }

  /// When this member's lease runs out.
  time_point end() const noexcept;
  bool leads(time_point now) const noexcept { return now >= leads_from(); }
  std::optional<member_rank> renewer() const noexcept { return renewer_; }
  lease_times running(time_point now) const;
  time_point promised_until(member_rank rank) const noexcept { return promised_[rank]; }

  /// When the member at `rank` was last heard from, here or by a member that has passed that on.
  time_point heard_at(member_rank rank) const noexcept { return heard_[rank]; }

private:
  struct own_round {
    beat sent;
    time_point sent_at = {};
    member_set senders = {};
    bool is_confirmed = false;
  };

  /// Another member's rounds.
  struct followed {
    std::map<std::uint64_t, time_point> arrivals; ///< When the last few rounds came.
    member_rank parent = 0;
    beat_ack answer;
    std::size_t awaited = 0; ///< Children that have yet to answer.
    time_point answer_by = time_point::max();
  };

  time_point leads_from() const noexcept;
  time_point next_round_at() const noexcept;
  void start_round(time_point now);
  void count(const member_set& senders, time_point now);
  void promise(const beat& round, time_point now);
  std::size_t pass_down(const beat& round);
  void answer(followed& rounds);
  void extend(time_point from, time_point now);

  const view_context& own_;
  std::vector<peer> ids_; ///< By rank, for the next view's leases.
  std::vector<time_point> promised_;
  std::vector<time_point> heard_;
  time_point end_;
  time_point renewed_at_; ///< When an older member's round last extended the lease.
  std::optional<member_rank> renewer_;
  own_round round_;
  // NOLINTNEXTLINE(modernize-use-default-member-init): its constant is private to the source file.
  int quick_rounds_; ///< How many more rounds start early, to get a lease sooner.
  std::map<member_rank, followed> followed_;
  member_set announced_to_;
  bool announces_ = false;
  bool expects_newcomers_ = false;
  bool is_frozen_ = false;
  bool is_own_quorum_;
};

} // namespace troupe::clusters
