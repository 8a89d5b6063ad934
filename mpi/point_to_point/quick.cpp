#include "mpi/point_to_point/quick.hpp"

namespace troupe::mpi::quick {

int report_current(const char* call, MPI_Comm owner) try {
  throw;
} catch (const std::exception& thrown) {
  return report(thrown, call, owner);
}

/// A message that was truncated has a status too.
int report_receive(const char* call, MPI_Comm owner, request pending, MPI_Status* wanted) try {
  if (pending.failure())
    finish({std::move(pending), 0}, wanted_status(wanted));
  throw;
} catch (const std::exception& thrown) {
  return report(thrown, call, owner);
}

int report_unposted(const char* call, request_slot& slot) {
  const MPI_Comm owner = slot.work.owner;
  requests.give_back(slot);
  return report_current(call, owner);
}

void keep_send(MPI_Comm owner, request started, MPI_Request& made) {
  made = track(std::move(started), owner);
}

} // namespace troupe::mpi::quick
