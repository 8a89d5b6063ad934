#include "protocols/path_watch.hpp"

#include <algorithm>

namespace troupe::protocols {

using namespace std::chrono_literals;

/// At least 1 s, since an acknowledgement can take 200 ms, and a lost packet as much again.
path_watch::path_watch(std::chrono::nanoseconds timeout, std::chrono::nanoseconds period) noexcept
    : timeout_{std::max<std::chrono::nanoseconds>(timeout, 1s)}, period_{period} {}

bool path_watch::is_stalled(const path_reading& now) const noexcept {
  if (now.bytes_received < expected_ && now.bytes_received == before_.bytes_received &&
      !now.has_unread)
    return true;
  if (probes_ > answers_ && answers_ == answers_before_)
    return true;
  // Answers that acknowledge nothing prove little: a path may drop only the long packets.
  if (now.is_sending)
    return now.bytes_acknowledged == before_.bytes_acknowledged;
  // After a lost probe of a closed window the next may take minutes, so any segment counts as life.
  return now.awaits_answer && now.since_answer >= period_ &&
         now.segments_received == before_.segments_received;
}

path_watch::decision path_watch::tick(const path_reading& now) noexcept {
  if (!is_stalled(now)) {
    silence_ = last_try_ = {};
  } else {
    if (now.segments_received != before_.segments_received)
      note_working_path();
    silence_ += period_;
  }
  before_ = now;
  answers_before_ = answers_;
  // The first of these ticks may have come just after the packet left.
  if (silence_ - period_ >= std::max(timeout_, last_try_))
    return decision::failed;
  return is_doubtful() && last_try_ == 0s ? decision::doubtful : decision::sound;
}

/// Only the first call extends the time, so a dead connection on a working path still fails.
void path_watch::note_working_path() noexcept {
  constexpr auto first_pause = 250ms;
  if (is_doubtful() && last_try_ == 0s)
    last_try_ = 2 * (silence_ + period_) + first_pause;
}

} // namespace troupe::protocols
