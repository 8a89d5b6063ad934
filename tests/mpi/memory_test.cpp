#include <malloc.h>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

std::size_t bytes_in_use() {
  const auto heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void make_and_free_window(MPI_Comm ranks) {
  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  MPI_Win_allocate(8, 1, MPI_INFO_NULL, ranks, &base, &window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

TEST_CASE("a spawned job that has shared a window leaves little behind") {
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Comm_get_parent(&sides);
  const bool is_new = sides != MPI_COMM_NULL;
  const auto bytes_in_use_after = [&](int count) {
    std::string only_this = "--test-case=a spawned job*";
    for (int i = 0; i < count; ++i) {
      if (!is_new)
        MPI_Comm_spawn(command_line[0], std::array<char*, 2>{only_this.data()}.data(), 2,
                       MPI_INFO_NULL, 0, world, &sides, MPI_ERRCODES_IGNORE);
      MPI_Comm all = MPI_COMM_NULL;
      MPI_Intercomm_merge(sides, is_new ? 1 : 0, &all);
      make_and_free_window(all);
      MPI_Comm_free(&all);
      MPI_Comm_disconnect(&sides);
    }
    return bytes_in_use();
  };
  const std::size_t before = bytes_in_use_after(is_new ? 1 : 40);
  // The two links would take 30 KB.
  if (!is_new)
    CHECK(bytes_in_use_after(60) < before + std::size_t{15'000} * 60);
}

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
    return bytes_in_use();
  };
  const std::size_t before = bytes_in_use_after(500);
  // Less than the least that malloc gives, for each.
  CHECK(bytes_in_use_after(20'000) < before + std::size_t{16} * 20'000);
}

} // namespace
} // namespace troupe::test
