// Plain MPI, which any implementation runs: the ranks share the integral of 4 / (1 + x * x).

#include <stdio.h>

#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const int steps = 1000000;
  double share = 0;
  for (int step = rank; step < steps; step += size) {
    const double x = (step + 0.5) / steps;
    share += 4 / (1 + x * x) / steps;
  }
  double pi = 0;
  MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

  if (rank == 0) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("%d ranks find that pi is %.9f, on %s\n", size, pi, library);
  }
  MPI_Finalize();
  return 0;
}
