#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

ints grid_of(int count, ints sizes) {
  MPI_Dims_create(count, static_cast<int>(sizes.size()), sizes.data());
  return sizes;
}

TEST_CASE("MPI_Dims_create balances the sizes that are left open") {
  CHECK(grid_of(12, {0, 0}) == ints{4, 3});
  CHECK(grid_of(24, {0, 2, 0}) == ints{4, 2, 3});
  CHECK(grid_of(7, {0, 0, 0}) == ints{7, 1, 1});
}

TEST_CASE("of grids that are equally balanced, MPI_Dims_create takes the one that MPICH takes") {
  // 9 by 8 by 5 has the same spread.
  CHECK(grid_of(360, {0, 0, 0}) == ints{10, 6, 6});
}

TEST_CASE("a rank outside a grid, and a grid that is refused, give MPI_COMM_NULL") {
  const errors_returned guard;
  const int wraps = 0;
  const int too_many = ranks() + 1;
  MPI_Comm grid = world;
  CHECK(MPI_Cart_create(world, 1, &too_many, &wraps, 0, &grid) != MPI_SUCCESS);
  CHECK(grid == MPI_COMM_NULL);
  const int one = 1;
  grid = world;
  CHECK(MPI_Cart_create(world, 1, &one, &wraps, 0, &grid) == MPI_SUCCESS);
  CHECK((grid == MPI_COMM_NULL) == (rank() != 0));
  if (grid != MPI_COMM_NULL)
    MPI_Comm_free(&grid);
}

TEST_CASE("neighbours in a grid wrap round only where it is periodic") {
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(world, 2, ints{ranks(), 1}.data(), ints{1, 0}.data(), 0, &grid);
  ints sides = filled(2, 0);
  MPI_Cart_shift(grid, 1, 1, &sides.front(), &sides.back());
  CHECK(sides == filled(2, MPI_PROC_NULL));
  ints got = filled(4);
  MPI_Neighbor_alltoall(counting(4, 10 * rank()).data(), 1, MPI_INT, got.data(), 1, MPI_INT, grid);
  CHECK(got == ints{10 * previous() + 1, 10 * next(), -1, -1});
  MPI_Comm_free(&grid);
}

TEST_CASE("in a distributed graph, a rank hears from those that named it") {
  const int own = rank();
  const int target = next();
  const int degree = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Dist_graph_create(world, 1, &own, &degree, &target, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring);
  int got = -1;
  MPI_Neighbor_allgather(&own, 1, MPI_INT, &got, 1, MPI_INT, ring);
  CHECK(got == previous());
  MPI_Comm_free(&ring);
}

} // namespace
} // namespace troupe::test
