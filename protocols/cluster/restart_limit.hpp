#pragma once

#include <deque>
#include <utility>

#include "protocols/cluster/view.hpp"

namespace troupe::clusters {

/// Limits how often each of many actors is restarted, as an OTP supervisor's intensity does.
class restart_limit {
public:
  restart_limit(int most, duration period) noexcept : most_{most}, period_{period} {}

  /// Counts a failure. Returns whether that is one too many, so that the actor stays down.
  bool count(const std::string& key, std::string why, time_point now) {
    expire(now);
    history& its = by_key_[key];
    failures_.emplace_back(now + period_, key);
    its.why = std::move(why);
    return ++its.failures > most_ && !std::exchange(its.is_down, true);
  }

  /// The last failure of an actor that must stay down, or null.
  const std::string* objection(const std::string& key, time_point now) {
    expire(now);
    const auto found = by_key_.find(key);
    return found != by_key_.end() && found->second.is_down ? &found->second.why : nullptr;
  }

  void expire(time_point now) {
    for (; now >= next_expiry(); failures_.pop_front())
      if (const auto its = by_key_.find(failures_.front().second); --its->second.failures == 0)
        by_key_.erase(its);
  }

  time_point next_expiry() const noexcept {
    return failures_.empty() ? time_point::max() : failures_.front().first;
  }

private:
  struct history {
    int failures = 0;
    bool is_down = false;
    std::string why;
  };

  int most_;
  duration period_;
  std::map<std::string, history> by_key_;
  std::deque<std::pair<time_point, std::string>> failures_; ///< With the times at which they lapse.
};

} // namespace troupe::clusters
