#include "protocols/failure_detector.hpp"

#include <algorithm>

#include "protocols/settings.hpp"

namespace troupe::protocols {

std::vector<peer_id> failure_detector::mend(ring after) {
  for (auto& [peer, its] : watched_)
    its.is_in_ring = false;
  std::vector<peer_id> fresh;
  std::size_t answered = 0;
  std::optional<peer_id> next = after(self_);
  for (std::size_t seen = 0; next && seen < reach_ && answered < neighbours; ++seen) {
    if (examine(*next))
      fresh.push_back(*next);
    watch& its = watched_.at(*next);
    its.is_in_ring = true;
    answered += its.has_answered && its.unanswered <= 1 ? 1 : 0;
    next = after(*next);
  }
  if (answered == neighbours && fresh.empty() && unheard().empty())
    reach_ = neighbours;
  return fresh;
}

failure_detector::orders failure_detector::tick() {
  orders given;
  for (auto each = watched_.begin(); each != watched_.end();) {
    auto& [peer, its] = *each;
    const bool is_overdue = its.unanswered == ticks_per_timeout;
    if (!is_overdue && (its.is_in_ring || !its.has_answered || its.unanswered != 0)) {
      if (++its.unanswered > ticks_per_timeout / 4)
        given.doubtful.push_back(peer);
      given.probe.push_back(peer);
      ++each;
      continue;
    }
    if (is_overdue)
      given.overdue.push_back(peer);
    if (is_overdue && its.is_in_ring)
      reach_ = std::min<std::size_t>(reach_ + 8, max_job_size);
    each = watched_.erase(each);
  }
  return given;
}

void failure_detector::hear(peer_id peer) noexcept {
  if (const auto found = watched_.find(peer); found != watched_.end()) {
    found->second.unanswered = 0;
    found->second.has_answered = true;
  }
}

void failure_detector::excuse(peer_id peer) noexcept {
  watch& its = watched_.at(peer);
  if (std::exchange(its.unanswered, 0) != 0 && its.is_in_ring)
    reach_ = std::min<std::size_t>(reach_ + 1, max_job_size);
}

std::vector<peer_id> failure_detector::unheard() const {
  std::vector<peer_id> peers;
  for (const auto& [peer, its] : watched_)
    if (!its.has_answered)
      peers.push_back(peer);
  return peers;
}

} // namespace troupe::protocols
