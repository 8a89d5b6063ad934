#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <vector>

#include "drivers/nic/nic.hpp"

namespace troupe::drivers {

/// Posts work, and holds what the NIC cannot take yet, in order for each link.
class post_queue {
public:
  /// A link whose first work is not taken within `connect_timeout` has failed to connect.
  post_queue(nic& endpoint, completions& ended, std::chrono::nanoseconds connect_timeout) noexcept
      : nic_{endpoint}, ended_{ended}, connect_timeout_{connect_timeout} {}

  void post(work& item);
  void post_receive(work& item);

  bool empty() const noexcept { return waiting_.empty() && receives_.empty(); }

  void retry();

  /// Has the NIC take all that `post_all` posts in one go.
  template <class Posts>
  void as_batch(Posts post_all) {
    nic_.batch(true, ended_);
    post_all();
    nic_.batch(false, ended_);
  }

  /// Fails what waits for `link`.
  void drop(link_id link, const char* why);

private:
  using clock = std::chrono::steady_clock;

  struct backlog {
    std::deque<work*> items;
    clock::time_point since = clock::now();
  };

  bool try_post(work& item);

  nic& nic_;
  completions& ended_;
  std::chrono::nanoseconds connect_timeout_;
  std::map<link_id, backlog> waiting_;
  std::vector<work*> receives_;
  std::vector<bool> has_posted_; ///< By link.
};

} // namespace troupe::drivers
