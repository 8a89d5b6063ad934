#include <unistd.h>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

/// A new file in the working folder, which all ranks have open, and which goes when it is closed.
struct scratch_file {
  scratch_file() {
    int number = ::getpid();
    MPI_Bcast(&number, 1, MPI_INT, 0, world);
    MPI_File_open(world, ("scratch-" + std::to_string(number)).c_str(),
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &handle);
  }
  scratch_file(const scratch_file&) = delete;
  scratch_file& operator=(const scratch_file&) = delete;
  ~scratch_file() { MPI_File_close(&handle); }

  /// Collective. It resets the view.
  ints contents() const {
    MPI_File_sync(handle);
    MPI_Barrier(world);
    MPI_File_set_view(handle, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Offset bytes = 0;
    MPI_File_get_size(handle, &bytes);
    const int count = static_cast<int>(bytes / 4);
    ints all = filled(count);
    MPI_File_read_at_all(handle, 0, all.data(), count, MPI_INT, MPI_STATUS_IGNORE);
    return all;
  }

  MPI_File handle = MPI_FILE_NULL;
};

TEST_CASE("views interleave the writes of ranks, whether those are collective or not") {
  constexpr int count = 500;
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, MPI_Aint{4} * ranks(), &tile);
  MPI_Type_commit(&tile);
  for (const auto write : {MPI_File_write, MPI_File_write_all}) {
    const scratch_file file;
    const ints own = counting(count, rank(), ranks());
    MPI_File_set_view(file.handle, MPI_Offset{4} * rank(), MPI_INT, tile, "native", MPI_INFO_NULL);
    write(file.handle, own.data(), count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Offset position = 0;
    MPI_File_get_position(file.handle, &position);
    CHECK(position == count);
    ints got = filled(count);
    MPI_Request read = MPI_REQUEST_NULL;
    MPI_File_iread_at_all(file.handle, 0, got.data(), count, MPI_INT, &read);
    wait_for(read);
    CHECK(got == own);
    CHECK(file.contents() == counting(count * ranks()));
  }
  MPI_Type_free(&tile);
}

TEST_CASE("ordered writes follow the ranks, and a read past the end is short") {
  const scratch_file file;
  MPI_File_write_ordered(file.handle, counting(rank(), sum_below(rank())).data(), rank(), MPI_INT,
                         MPI_STATUS_IGNORE);
  CHECK(file.contents() == counting(sum_below(ranks())));
  MPI_Status status{};
  MPI_File_read_at(file.handle, 1, filled(100).data(), 100, MPI_INT, &status);
  CHECK(count_in(status) == sum_below(ranks()) - 1);
}

TEST_CASE("external32 stores integers with their high byte first") {
  const scratch_file file;
  const int value = 0x01020304;
  MPI_File_set_view(file.handle, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
  MPI_File_write_at_all(file.handle, rank(), &value, 1, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(file.contents() == filled(ranks(), 0x04030201));
}

TEST_CASE("a view whose displacements decrease is refused") {
  const errors_returned guard;
  const scratch_file file;
  MPI_Datatype falling = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(2, 1, ints{1, 0}.data(), MPI_INT, &falling);
  MPI_Type_commit(&falling);
  CHECK(class_of(MPI_File_set_view(file.handle, 0, MPI_INT, falling, "native", MPI_INFO_NULL)) ==
        MPI_ERR_IO);
  MPI_Type_free(&falling);
}

TEST_CASE("a shared seek that overflows fails on every rank, and moves nothing") {
  const errors_returned guard;
  const scratch_file file;
  MPI_File_seek_shared(file.handle, 8, MPI_SEEK_SET);
  CHECK(MPI_File_seek_shared(file.handle, INT64_MAX, MPI_SEEK_CUR) != MPI_SUCCESS);
  MPI_Offset position = 0;
  MPI_File_get_position_shared(file.handle, &position);
  CHECK(position == 8);
}

TEST_CASE("opening a file that is missing fails on every rank, and names it") {
  const errors_returned guard;
  MPI_File file = MPI_FILE_NULL;
  const int code = MPI_File_open(world, "no-such-file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  CHECK(class_of(code) == MPI_ERR_NO_SUCH_FILE);
  CHECK(sentence_of(code).find("no-such-file") != std::string::npos);
}

} // namespace
} // namespace troupe::test
