// An MPI program with a node inside. Its argument says which ends first, `mpi` or `node`; or, with
// `pmix`, that the node finds its job as MPI does.

#include <cstdio>
#include <string_view>

#include <mpi.h>
#include <troupe/troupe.hpp>

namespace {

troupe::job_exchange exchange_over(MPI_Comm ranks) {
  troupe::job_exchange job;
  MPI_Comm_rank(ranks, &job.rank);
  MPI_Comm_size(ranks, &job.size);
  job.allgather = [ranks](std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto bytes = static_cast<int>(mine.size());
    MPI_Allgather(mine.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, ranks);
  };
  return job;
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::string_view mode = argc > 1 ? argv[1] : "";
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // The even ranks, in reverse order. The odd ones make no node, so PMIx would wait for ever.
  MPI_Comm evens = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2 == 0 ? 0 : MPI_UNDEFINED, -rank, &evens);
  std::optional<troupe::node> node;
  if (mode == "pmix")
    node.emplace();
  else if (evens != MPI_COMM_NULL)
    node.emplace(troupe::node_options{.job = exchange_over(evens)});

  if (mode == "mpi")
    MPI_Finalize();
  if (node) {
    const troupe::group world = node->world();
    const int total = world.allreduce(std::vector(100'000, rank), troupe::sum).take().back();
    std::printf("%d is %d of %d, sum %d\n", rank, world.rank(), world.size(), total);
    node.reset();
  }
  if (mode != "mpi") {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
  }
}
