#include "mpi/fault_tolerance/failure_record.hpp"

#include <algorithm>

#include "mpi/communicators/communicator.hpp"

namespace troupe::mpi {

void failure_record::note(failure& thrown) {
  if (thrown.is_from_callback || thrown.is_agreed)
    return;
  if (thrown.code == MPIX_ERR_REVOKED)
    revoke();
  if (thrown.code != MPIX_ERR_PROC_FAILED)
    return;
  if (thrown.blamed)
    add_failed(*thrown.blamed);
  if (is_revoked())
    thrown = {MPIX_ERR_REVOKED, ranks_.label + " has been revoked", thrown.owner};
}

void failure_record::add_failed(peer lost) {
  const auto is_in = [&](const auto& side) {
    return side != nullptr && std::ranges::count(side->members, lost) != 0;
  };
  const std::lock_guard lock{mutex_};
  if (std::ranges::count(failed_, lost) != 0 || (!is_in(ranks_.local) && !is_in(ranks_.remote)))
    return;
  failed_.push_back(lost);
  has_any_ = true;
}

/// Returns how many ranks the engine has lost.
std::size_t failure_record::take_damage() {
  const damage_report known = ranks_.ranks.damage().take();
  for (const int rank : known.lost)
    add_failed(ranks_.ranks.peer_of(rank));
  if (known.is_revoked)
    revoke();
  return known.lost.size();
}

request failure_record::learn_and_watch() {
  return ranks_.ranks.damage(take_damage() + 1);
}

void failure_record::learn() {
  take_damage();
}

bool failure_record::has_unacknowledged() const {
  const std::lock_guard lock{mutex_};
  return acknowledged_ < failed_.size();
}

std::vector<peer> failure_record::failed() const {
  const std::lock_guard lock{mutex_};
  return failed_;
}

std::vector<peer> failure_record::acknowledged() const {
  const std::lock_guard lock{mutex_};
  return {failed_.begin(), failed_.begin() + static_cast<std::ptrdiff_t>(acknowledged_)};
}

std::size_t failure_record::acknowledge(std::size_t count) {
  const std::lock_guard lock{mutex_};
  return acknowledged_ = std::clamp(count, acknowledged_, failed_.size());
}

/// The communicator's internal groups follow, since they are tied to that of its users' messages.
void failure_record::revoke() {
  if (!is_revoked_.exchange(true))
    ranks_.ranks.revoke();
}

bool failure_record::is_revoked() {
  if (!is_revoked_)
    learn();
  return is_revoked_;
}

void failure_record::require_unrevoked() {
  if (is_revoked())
    refuse(MPIX_ERR_REVOKED, "{} has been revoked", ranks_.label);
}

} // namespace troupe::mpi
