// What becomes of the try form of a post, once it has had to join a backlog.
#pragma once

#include <cstddef>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Counts the operations of one backlog.
class backlog_count {
public:
  void enter(const operation& op) noexcept { ++(was_tried(op) ? tried_ : ordinary_); }

  void leave(operation& op) noexcept {
    if (was_tried(op)) {
      op.edit_extras().tried = false;
      --tried_;
    } else {
      --ordinary_;
    }
  }

  /// Why a `try_` call may not join the backlog, or `none` if it may.
  retry_reason objection(const protocols::settings& settings) const noexcept;

private:
  static bool was_tried(const operation& op) noexcept { return op.extras().tried; }

  std::size_t ordinary_ = 0;
  std::size_t tried_ = 0;
};

/// What joins the backlog for a `try_` send: a detached copy, or `op` if it cannot be copied. Null
/// if there is no packet for the copy.
operation* stand_in_for(const environment& known, operation& op);

} // namespace troupe::actors
