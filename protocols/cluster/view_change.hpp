#pragma once

#include "protocols/cluster/leases.hpp"

namespace troupe::clusters {

/// One member's part in deciding the view after its own, by Paxos.
///
/// A member that has prepared renews no lease, and says which may still run. Every lease rests on a
/// quorum too, so the proposer hears of each, and removes only members that have none.
class view_change {
public:
  /// Makes the proposal, given the members that have prepared and the leases that they report. If
  /// it returns nothing, it is called again at the next answer.
  using proposer = std::function<std::optional<decision>(const member_set&, const lease_times&)>;

  view_change(const view_context& own, leases& held, proposer propose)
      : own_{own}, leases_{held}, propose_{std::move(propose)} {}

  /// Whether this member has prepared. It then starts a ballot itself if the change stalls.
  bool has_begun() const noexcept { return prepared_for_ != 0; }
  bool has_stalled() const noexcept { return has_stalled_; }

  void start(time_point now);
  void advance(time_point now);
  time_point next_turn() const noexcept { return retry_at_; }

  /// From now on all the living members together count as a quorum. The caller must know that no
  /// view has been decided which lacks this member, or has one that it does not know.
  void let_survivors_decide() noexcept { survivors_decide_ = true; }
  bool survivors_decide() const noexcept { return survivors_decide_; }

  void on(member_rank from, const prepare& request, time_point now);
  void on(member_rank from, const prepared& answer, time_point now);
  void on(member_rank from, const accept& request, time_point now);
  void on(member_rank from, const accepted& answer, time_point now);
  void on(member_rank from, const outbid& answer, time_point now);

  /// Set once this member's own ballot has succeeded.
  const std::optional<decision>& decided() const noexcept { return decided_; }

private:
  struct attempt {
    std::uint64_t ballot;
    lease_times leases;
    member_set answered = {};
    std::uint64_t accepted_in = 0;
    std::optional<decision> value = {};
    bool is_offered = false; ///< The second phase has begun.
  };

  bool suffices(const member_set& some) const noexcept;
  bool take_part(member_rank from, std::uint64_t ballot, time_point now);
  void send_to_all(const envelope::body_type& body) const;

  const view_context& own_;
  leases& leases_;
  proposer propose_;
  std::uint64_t prepared_for_ = 0;
  std::uint64_t highest_seen_ = 0;
  std::uint64_t accepted_in_ = 0;
  std::optional<decision> accepted_;
  std::optional<attempt> attempt_;
  std::optional<decision> decided_;
  time_point retry_at_ = time_point::max();
  bool has_stalled_ = false;
  bool survivors_decide_ = false;
};

} // namespace troupe::clusters
