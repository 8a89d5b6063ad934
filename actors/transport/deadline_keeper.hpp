#pragma once

#include <deque>
#include <map>

#include "actors/transport/link_table.hpp"

namespace troupe::actors {

/// The node actor's timers. An operation is cancelled at its deadline. If the cancel needs an
/// answer from a peer that stays silent, the operation ends for its caller alone.
class deadline_keeper : actor_part {
public:
  deadline_keeper(const environment& known, node_actor* node, link_table& links)
      : actor_part{known}, node_{node}, links_{links} {}

  void start(operation& op);
  void stop(operation& op);

  /// Call when `op` is cancelled. Sets a timer if `op` has a deadline and now awaits its peer.
  void watch_overdue(operation& op);

  /// Returns the reference that the timer held to an operation whose deadline has passed, or null.
  operation_ref expire(timeout timer);

  void note_moving(link_id link);
  void release_all() noexcept;

private:
  struct overdue {
    timers::clock::time_point check_at;
    operation_ref op;
  };

  void check_overdue();

  node_actor* node_;
  link_table& links_;
  std::deque<overdue> overdue_;
  std::map<link_id, timers::clock::time_point> last_moved_; ///< While `overdue_` has any.
};

} // namespace troupe::actors
