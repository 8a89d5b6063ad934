#pragma once

#include <bit>
#include <functional>

#include "protocols/cluster/messages.hpp"

namespace troupe::clusters {

/// A member's place in one view. Its leases and its part in the next change both go by this.
struct view_context {
  member_rank size() const noexcept { return static_cast<member_rank>(current.members.size()); }

  /// The oldest member that is not known to be dead.
  member_rank primary() const noexcept {
    member_rank first = 0;
    while (first != rank && dead.contains(first))
      ++first;
    return first;
  }

  bool has_all_living(const member_set& some) const noexcept {
    for (member_rank each = 0; each < size(); ++each)
      if (!some.contains(each) && !dead.contains(each))
        return false;
    return true;
  }

  /// How long this member waits before it acts in the primary's place. The delay grows with the
  /// logarithm of the rank, so that few members act early.
  duration deference() const noexcept {
    return times.period / 4 * std::bit_width(rank - primary());
  }

  view current;
  member_rank rank;
  std::function<void(member_rank, envelope::body_type)> send;
  member_set dead = {};
  timing times{current.timeout};
};

} // namespace troupe::clusters
