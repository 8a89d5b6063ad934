#pragma once

#include <algorithm>
#include <deque>

#include "protocols/cluster/messages.hpp"

namespace troupe::clusters {

/// What a member has heard that the next view should change.
class pending_changes {
public:
  /// A request to join lapses at `until`, unless it is repeated.
  void add(const change_request& heard, const view& current, time_point until);

  /// Forgets what `current` has done, and the requests to join that have lapsed.
  void settle(const view& current, time_point now);

  bool has_applicants() const noexcept { return !applicants_.empty(); }
  const std::map<peer, departure>& dead() const noexcept { return dead_; }

  /// Whether that identity has lately been removed. Its links have ended, so it cannot come back.
  bool has_departed(peer id) const noexcept { return std::ranges::count(departed_, id) != 0; }

  /// `current` with every change that `leases` allow, and with the same number.
  decision apply(const view& current, const lease_times& leases, const member_set& silent,
                 bool admits) const;

private:
  struct applicant {
    change_request asked;
    time_point until;
  };

  std::optional<departure> fate_of(peer id, bool has_lease, bool is_silent) const;

  std::map<peer, departure> dead_;
  std::map<peer, change_request> requests_; ///< Of members.
  std::map<peer, applicant> applicants_;
  std::deque<peer> departed_;
};

/// Whether `current` has all that a member has asked for itself.
bool grants(const view& current, const change_request& asked);

} // namespace troupe::clusters
