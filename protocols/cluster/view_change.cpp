#include "protocols/cluster/view_change.hpp"

#include <algorithm>

namespace troupe::clusters {

bool view_change::suffices(const member_set& some) const noexcept {
  return own_.current.is_quorum(some) || (survivors_decide_ && own_.has_all_living(some));
}

void view_change::send_to_all(const envelope::body_type& body) const {
  for (member_rank rank = 0; rank < own_.size(); ++rank)
    if (!own_.dead.contains(rank))
      own_.send(rank, body);
}

void view_change::start(time_point now) {
  highest_seen_ = (highest_seen_ / max_members + 1) * max_members + own_.rank;
  attempt_ = attempt{highest_seen_, lease_times(own_.size())};
  take_part(own_.rank, attempt_->ballot, now);
  send_to_all(prepare{attempt_->ballot});
}

void view_change::advance(time_point now) {
  if (now < retry_at_)
    return;
  has_stalled_ = true;
  start(now);
}

/// Returns false if the ballot is too low.
bool view_change::take_part(member_rank from, std::uint64_t ballot, time_point now) {
  if (ballot < prepared_for_) {
    own_.send(from, outbid{prepared_for_});
    return false;
  }
  leases_.freeze(now);
  prepared_for_ = ballot;
  highest_seen_ = std::max(highest_seen_, ballot);
  if (attempt_ && attempt_->ballot < ballot)
    attempt_.reset();
  // Different delays keep the members from outbidding each other for ever.
  retry_at_ = now + own_.times.period * (from == own_.rank ? 2 : 1) + own_.deference() +
              own_.times.period / 64 * (own_.rank % 16);
  return true;
}

void view_change::on(member_rank from, const prepare& request, time_point now) {
  // A proposer that only sends and never hears must not keep the others from their turn.
  const time_point due = retry_at_;
  if (!take_part(from, request.ballot, now))
    return;
  retry_at_ = from == own_.rank ? retry_at_ : std::min(due, retry_at_);
  own_.send(from, prepared{request.ballot, leases_.running(now), accepted_in_, accepted_});
}

void view_change::on(member_rank from, const prepared& answer, time_point /*now*/) {
  if (!attempt_ || attempt_->ballot != answer.ballot || attempt_->is_offered ||
      answer.leases.size() != own_.size())
    return;
  attempt& mine = *attempt_;
  mine.answered.add(from);
  std::ranges::transform(mine.leases, answer.leases, mine.leases.begin(), std::ranges::max);
  if (answer.accepted_in > mine.accepted_in)
    std::tie(mine.accepted_in, mine.value) = std::tie(answer.accepted_in, answer.accepted);
  if (!suffices(mine.answered))
    return;
  if (!mine.value)
    mine.value = propose_(mine.answered, mine.leases);
  if (!mine.value)
    return;
  mine.is_offered = true;
  mine.answered = {};
  send_to_all(accept{mine.ballot, *mine.value});
}

void view_change::on(member_rank from, const accept& request, time_point now) {
  if (!take_part(from, request.ballot, now))
    return;
  accepted_in_ = request.ballot;
  accepted_ = request.value;
  own_.send(from, accepted{request.ballot});
}

void view_change::on(member_rank from, const accepted& answer, time_point /*now*/) {
  if (!attempt_ || attempt_->ballot != answer.ballot || !attempt_->is_offered)
    return;
  attempt_->answered.add(from);
  if (suffices(attempt_->answered))
    decided_ = attempt_->value;
}

void view_change::on(member_rank /*from*/, const outbid& answer, time_point /*now*/) {
  highest_seen_ = std::max(highest_seen_, answer.ballot);
}

} // namespace troupe::clusters
