#include <troupe/mpi.hpp>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a communicator's group has its ranks, and collectives that do not disturb MPI's") {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(world, 0, -rank(), &reversed);
  const group same = mpi::group_of(reversed);
  CHECK(same.rank() == rank(reversed));
  MPI_Request barrier = MPI_REQUEST_NULL;
  if (rank() == 0)
    MPI_Ibarrier(reversed, &barrier);
  CHECK(same.allreduce(ints{rank()}, sum).take() == ints{sum_below(ranks())});
  if (rank() != 0)
    MPI_Ibarrier(reversed, &barrier);
  wait_for(barrier);
  MPI_Comm_free(&reversed);
  CHECK_THROWS_AS(mpi::group_of(MPI_COMM_NULL), error);
}

} // namespace
} // namespace troupe::test
