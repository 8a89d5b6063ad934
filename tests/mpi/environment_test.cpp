#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

std::string pairs_in(MPI_Info info) {
  int count = 0;
  MPI_Info_get_nkeys(info, &count);
  std::string pairs;
  for (const int index : counting(count)) {
    std::array<char, MPI_MAX_INFO_KEY + 1> key{};
    std::array<char, MPI_MAX_INFO_VAL + 1> value{};
    int is_set = 0;
    MPI_Info_get_nthkey(info, index, key.data());
    MPI_Info_get(info, key.data(), MPI_MAX_INFO_VAL, value.data(), &is_set);
    pairs.append(key.data()).append("=").append(value.data()).append("\n");
  }
  return pairs;
}

TEST_CASE("the library's version starts with its name") {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  CHECK(std::string{text.data()}.starts_with("Troupe"));
}

TEST_CASE("MPI_INFO_ENV has the size of the job, and MPI_Info_create_env only the command") {
  MPI_Info made = MPI_INFO_NULL;
  MPI_Info_create_env(0, nullptr, &made);
  CHECK(pairs_in(made).starts_with("command="));
  CHECK(pairs_in(MPI_INFO_ENV) == pairs_in(made) + "maxprocs=" + std::to_string(ranks()) + "\n");
  MPI_Info_free(&made);
}

TEST_CASE("the library says that it does not have the standard ABI") {
  int major = 0;
  int minor = 0;
  CHECK(MPI_Abi_get_version(&major, &minor) == MPI_SUCCESS);
  CHECK(major == -1);
  CHECK(minor == -1);
}

} // namespace
} // namespace troupe::test
