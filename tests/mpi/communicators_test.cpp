#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a split orders ranks by key, and leaves out those without a color") {
  MPI_Comm rest = MPI_COMM_NULL;
  MPI_Comm_split(world, rank() == 0 ? MPI_UNDEFINED : 1, -rank(), &rest);
  CHECK((rest == MPI_COMM_NULL) == (rank() == 0));
  if (rest == MPI_COMM_NULL)
    return;
  CHECK(ranks(rest) == ranks() - 1);
  CHECK(rank(rest) == ranks() - 1 - rank());
  MPI_Comm_free(&rest);
}

TEST_CASE("a duplicate has the same ranks, and messages of its own") {
  MPI_Comm twin = MPI_COMM_NULL;
  std::array<MPI_Request, 2> pending{};
  MPI_Comm_idup(world, &twin, pending.data());
  wait_for(pending.front());
  int likeness = 0;
  MPI_Comm_compare(world, twin, &likeness);
  CHECK(likeness == MPI_CONGRUENT);
  const ints sent{1, 2};
  MPI_Isend(&sent.front(), 1, MPI_INT, next(), 0, world, &pending.front());
  MPI_Isend(&sent.back(), 1, MPI_INT, next(), 0, twin, &pending.back());
  ints got = filled(2);
  MPI_Recv(&got.back(), 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, twin, MPI_STATUS_IGNORE);
  MPI_Comm_free(&twin);
  MPI_Recv(&got.front(), 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
  MPI_Waitall(2, pending.data(), MPI_STATUSES_IGNORE);
  CHECK(got == sent);
}

TEST_CASE("the members of a group make a communicator without the other ranks") {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group ends = MPI_GROUP_NULL;
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, 2, ints{ranks() - 1, 0}.data(), &ends);
  ints places = filled(2);
  MPI_Group_translate_ranks(all, 2, ints{0, 1}.data(), ends, places.data());
  CHECK(places == ints{1, MPI_UNDEFINED});
  if (rank() == 0 || next() == 0) {
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Comm_create_group(world, ends, 0, &pair);
    int first = rank();
    MPI_Bcast(&first, 1, MPI_INT, 0, pair);
    CHECK(first == ranks() - 1);
    MPI_Comm_free(&pair);
  }
  MPI_Group_free(&ends);
  MPI_Group_free(&all);
}

TEST_CASE("an intercommunicator reduces the other side's values, and merges low side first") {
  const int side = rank() == 0 ? 1 : 0;
  MPI_Comm local = MPI_COMM_NULL;
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Comm_split(world, side, 0, &local);
  MPI_Intercomm_create(local, 0, world, side, 8, &between);
  const int one = 1;
  int others = 0;
  MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, between);
  CHECK(others == ranks() - ranks(local));
  MPI_Intercomm_merge(between, side, &merged);
  CHECK(rank(merged) == previous());
  for (MPI_Comm* const each : {&local, &between, &merged})
    MPI_Comm_free(each);
}

} // namespace
} // namespace troupe::test
