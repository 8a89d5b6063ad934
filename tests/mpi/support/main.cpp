// Every rank runs the same cases in the same order. MPI's errors are fatal unless a case says
// otherwise, so the cases do not check what each call returns.

#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdlib>

#include "tests/mpi/support/world.hpp"

int main(int argc, char** argv) {
  int provided = 0;
  troupe::test::command_line = argv;
  // Requests take other paths when no threads share them.
  const bool has_threads = std::getenv("ONE_THREAD") == nullptr;
  MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  const int status = doctest::Context{argc, argv}.run();
  MPI_Finalize();
  return status;
}
