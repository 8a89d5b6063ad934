#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("an attribute is copied to a duplicate, and deleted with each holder") {
  int deletions = 0;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(
      MPI_COMM_DUP_FN,
      [](MPI_Comm /*holder*/, int /*key*/, void* value, void* /*state*/) {
        ++*static_cast<int*>(value);
        return MPI_SUCCESS;
      },
      &key, nullptr);
  MPI_Comm_set_attr(world, key, &deletions);
  MPI_Comm twin = MPI_COMM_NULL;
  MPI_Comm_dup(world, &twin);
  MPI_Comm_delete_attr(world, key);
  CHECK(deletions == 1);
  MPI_Comm_free_keyval(&key);
  MPI_Comm_free(&twin);
  CHECK(deletions == 2);
}

TEST_CASE("freeing a key twice is an error, unless an attribute still uses it") {
  const errors_returned guard;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  MPI_Comm holder = MPI_COMM_NULL;
  MPI_Comm_dup(world, &holder);
  MPI_Comm_set_attr(holder, key, nullptr);
  const auto free_copy = [key] {
    int copy = key;
    return class_of(MPI_Comm_free_keyval(&copy));
  };
  CHECK(free_copy() == MPI_SUCCESS);
  CHECK(free_copy() == MPI_SUCCESS);
  MPI_Comm_free(&holder);
  CHECK(free_copy() == MPI_ERR_KEYVAL);
}

} // namespace
} // namespace troupe::test
