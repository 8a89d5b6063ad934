#include "mpi/processes/intercommunicator.hpp"

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

/// Set inside `MPI_Init`.
std::weak_ptr<communicator>& parent() {
  static auto& made = *new std::weak_ptr<communicator>;
  return made;
}

std::shared_ptr<communicator> divide(communicator& own, std::uint64_t id, const group& both,
                                     const char* call) {
  // Neither side uses its id again, so either will do.
  both.allreduce(value(id), max).wait();
  std::vector<peer> others = both.peers();
  const auto first = others.begin() + (both.rank() - own.rank());
  others.erase(first, first + own.size());
  return own.make_child({id, own.local, make_group(std::move(others))}, call);
}

} // namespace

std::shared_ptr<communicator>
intercommunicator_from(communicator& own, int error_class, const char* call,
                       const std::function<group(const group&)>& merge) try {
  const std::uint64_t id = own.intra().next_id();
  return divide(own, id, merge(own.ranks), call);
} catch (const error& thrown) {
  failure made = failure_of(thrown, 0);
  if (thrown.code() != errc::peer_lost && !own.failures.is_revoked())
    made.code = error_class;
  throw failure{made};
}

void join_parents() try {
  auto& world = find<communicator>(MPI_COMM_WORLD);
  const std::optional<group> both = this_process().host.join_parents();
  if (!both)
    return;
  const auto made = divide(world, world.next_id(), *both, "MPI_Comm_get_parent");
  comm_set_name(*made, "MPI_COMM_PARENT");
  hand_out(made);
  parent() = made;
} catch (const error& thrown) {
  end_without_parents(thrown.what());
}

void comm_get_parent(MPI_Comm& found) {
  const std::shared_ptr<communicator> held = parent().lock();
  const std::lock_guard lock{objects_mutex()};
  found = held != nullptr && held->users != 0 ? held->handle : MPI_COMM_NULL;
}

/// The links stay until one of the jobs ends. The handle is freed even after a rank's failure.
void comm_disconnect(MPI_Comm& handle) {
  auto& ended = find<communicator>(handle);
  is_last_handle(ended, communicator::kind); // Refuses a predefined or freed communicator.
  try {
    ended.ranks.barrier().wait();
  } catch (const error& thrown) {
    if (!is_survivable(thrown))
      throw;
  }
  comm_free(handle);
}

} // namespace troupe::mpi
