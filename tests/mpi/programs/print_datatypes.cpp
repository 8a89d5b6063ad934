// Prints the library's name, and then a line for each random datatype: its seed, size, bounds, true
// bounds, and a hash of its packed bytes.

#include <cstdio>
#include <cstdlib>

#include "tests/mpi/support/random_type.hpp"

namespace {

/// It leaves out two things that MPICH 4.0 gets wrong, and in which Open MPI agrees with Troupe.
void print_layout(const troupe::test::random_type& type) {
  std::printf(", from %ld for %ld", type.lower, type.extent);
  // MPICH's true bounds of some darrays include bytes that they do not have.
  if (!type.has_darray)
    std::printf(", truly from %ld for %ld", type.true_lower, type.true_extent);
  // MPICH packs blocks of these from outside their memory.
  if (type.has_double_int && type.has_negative_extent)
    return;
  auto memory = type.memory(1);
  unsigned hash = 0;
  for (const unsigned char each : type.packed(memory))
    hash = hash * 31 + each;
  std::printf(", packed %x", hash);
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  std::printf("%.6s\n", version.data());
  for (int seed = 0; seed < std::atoi(argv[1]); ++seed) {
    const troupe::test::random_type type{seed};
    std::printf("%d: %d bytes", seed, type.size);
    // The standard gives an empty type no bounds, and MPICH's vary with the constructor.
    if (!type.has_empty_part)
      print_layout(type);
    std::puts("");
  }
  return MPI_Finalize();
}
