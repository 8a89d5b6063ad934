#include "mpi/fault_tolerance/wildcards.hpp"

namespace troupe::mpi {

bool needs_watching(const communicator& ranks) {
  return ranks.outlives_losses || ranks.failures.has_any();
}

bool await_wildcard(request& pending, communicator& ranks) {
  while (!pending.test()) {
    request damage = ranks.failures.learn_and_watch();
    // A revocation fails the receive, and would end every watch at once.
    if (damage.has_finished() && ranks.failures.is_revoked())
      return pending.wait_for({});
    if (ranks.failures.has_unacknowledged())
      return pending.has_finished();
    wait_any(std::span<request* const>{std::array{&pending, &damage}});
  }
  return true;
}

void await_or_withdraw(request& pending, communicator& ranks) {
  if (!await_wildcard(pending, ranks) && pending.cancel())
    refuse_wildcard(MPIX_ERR_PROC_FAILED, ranks);
}

void refuse_wildcard(int error_class, const communicator& ranks) {
  throw failure{
      error_class,
      fmt::format("a rank of {} has failed; to wait for the others, call MPIX_Comm_failure_ack",
                  ranks.label),
      ranks.handle};
}

} // namespace troupe::mpi
