// Every rank runs the same cases in the same order. MPI's errors are fatal unless a case says
// otherwise, so the cases do not check what each call returns.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <mpi.h>

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  const int status = doctest::Context{argc, argv}.run();
  MPI_Finalize();
  return status;
}
