#include "tests/mpi/support/random_type.hpp"
#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a send of a random type carries the bytes that packing gives") {
  for (const int seed : counting(500)) {
    CAPTURE(seed);
    const random_type type{seed};
    auto memory = type.memory(1);
    const auto expected = type.packed(memory);
    std::vector<unsigned char> got(expected.size());
    MPI_Sendrecv(random_type::origin(memory), type.count, type.handle, next(), 0, got.data(),
                 type.count * type.size, MPI_PACKED, previous(), 0, world, MPI_STATUS_IGNORE);
    CHECK(got == expected);
  }
}

TEST_CASE("a receive of a random type changes the bytes that unpacking changes, and no others") {
  for (const int seed : counting(500)) {
    CAPTURE(seed);
    const random_type type{seed};
    // Where a type overlaps itself, both of its copies of a byte are the same.
    auto source = type.memory(1);
    const auto packed = type.packed(source);
    auto expected = type.memory(2);
    auto got = expected;
    int position = 0;
    if (!packed.empty())
      MPI_Unpack(packed.data(), type.count * type.size, &position, random_type::origin(expected),
                 type.count, type.handle, world);
    MPI_Sendrecv(random_type::origin(source), type.count, type.handle, next(), 0,
                 random_type::origin(got), type.count, type.handle, previous(), 0, world,
                 MPI_STATUS_IGNORE);
    CHECK(got == expected);
    CHECK(type.packed(got) == packed);
  }
}

TEST_CASE("MPI_C_COMPLEX has that name, and not its synonym's") {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  MPI_Type_get_name(MPI_C_COMPLEX, name.data(), &length);
  CHECK(std::string{name.data()} == "MPI_C_COMPLEX");
}

TEST_CASE("MPI_Type_match_size gives the named type of a class and a size") {
  const errors_returned guard;
  const auto matching = [](int type_class, int size) {
    MPI_Datatype found = MPI_DATATYPE_NULL;
    return MPI_Type_match_size(type_class, size, &found) == MPI_SUCCESS ? found : MPI_DATATYPE_NULL;
  };
  CHECK(matching(MPI_TYPECLASS_INTEGER, 1) == MPI_INTEGER1);
  CHECK(matching(MPI_TYPECLASS_INTEGER, 8) == MPI_INTEGER8);
  CHECK(matching(MPI_TYPECLASS_REAL, 4) == MPI_REAL4);
  CHECK(matching(MPI_TYPECLASS_REAL, 8) == MPI_REAL8);
  CHECK(matching(MPI_TYPECLASS_COMPLEX, 16) == MPI_COMPLEX16);
  CHECK(matching(MPI_TYPECLASS_REAL, 3) == MPI_DATATYPE_NULL);
}

} // namespace
} // namespace troupe::test
