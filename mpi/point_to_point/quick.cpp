#include "mpi/point_to_point/quick.hpp"

namespace troupe::mpi::quick {

int report_current(const char* call, MPI_Comm owner) try {
  throw;
} catch (const std::exception& thrown) {
  return report(thrown, call, owner);
}

/// A message that was truncated has a status too.
int report_receive(const char* call, MPI_Comm owner, MPI_Status* wanted) try {
  throw;
} catch (const error& thrown) {
  if (thrown.code() == errc::truncated)
    set_envelope(wanted_status(wanted),
                 {thrown.rank().value_or(0), thrown.tag(), thrown.buffer_bytes()}, 0);
  else
    set_empty(wanted_status(wanted));
  return report(thrown, call, owner);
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

void finish_send(request& leaving, request& coming) {
  std::error_code outcome;
  leaving.wait(outcome);
  if (outcome == errc::peer_lost)
    coming.wait(outcome);
  leaving.wait();
}

} // namespace troupe::mpi::quick
