#include <malloc.h>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("making and freeing 20,000 communicators does not grow memory") {
  const auto bytes_in_use_after = [](int count) {
    for (int i = 0; i < count; ++i) {
      MPI_Comm twin = MPI_COMM_NULL;
      MPI_Comm_dup(world, &twin);
      int value = 0;
      MPI_Sendrecv_replace(&value, 1, MPI_INT, next(), 0, previous(), 0, twin, MPI_STATUS_IGNORE);
      // A communicator's first collective maps shared memory, which is too slow to do for all.
      if (i % 10 == 0)
        MPI_Barrier(twin);
      MPI_Comm_free(&twin);
    }
    const auto heap = ::mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const std::size_t before = bytes_in_use_after(500);
  // Less than the least that malloc gives, for each.
  CHECK(bytes_in_use_after(20'000) < before + std::size_t{16} * 20'000);
}

} // namespace
} // namespace troupe::test
