// The calls that revoke a communicator, a window or a file, or ask what has become of it.

#include "implementations.hpp"
#include "mpi/files/open_file.hpp"
#include "mpi/one_sided/window.hpp"

namespace troupe::mpi {

void comm_revoke(communicator& ranks) {
  ranks.failures.revoke();
}

void comm_is_revoked(communicator& asked, bool& flag) {
  flag = asked.failures.is_revoked();
}

void comm_get_failed(communicator& asked, MPI_Group& made) {
  asked.failures.learn();
  made = hand_out(*make_group(asked.failures.failed()));
}

void comm_ack_failed(communicator& ranks, int wanted, int& acknowledged) {
  if (wanted < 0)
    refuse(MPI_ERR_ARG, "it cannot acknowledge {} failures", wanted);
  ranks.failures.learn();
  acknowledged = static_cast<int>(ranks.failures.acknowledge(static_cast<std::size_t>(wanted)));
}

void comm_failure_ack(communicator& ranks) {
  int acknowledged = 0;
  comm_ack_failed(ranks, ranks.ranks.size(), acknowledged);
}

void comm_failure_get_acked(communicator& asked, MPI_Group& made) {
  made = hand_out(*make_group(asked.failures.acknowledged()));
}

void win_revoke(window& revoked) {
  revoked.ranks->failures.revoke();
}

void win_is_revoked(window& asked, bool& flag) {
  comm_is_revoked(*asked.ranks, flag);
}

void win_get_failed(window& asked, MPI_Group& made) {
  comm_get_failed(*asked.ranks, made);
}

void file_revoke(open_file& revoked) {
  revoked.ranks->failures.revoke();
}

void file_is_revoked(open_file& asked, bool& flag) {
  comm_is_revoked(*asked.ranks, flag);
}

void file_get_failed(open_file& asked, MPI_Group& made) {
  comm_get_failed(*asked.ranks, made);
}

} // namespace troupe::mpi
