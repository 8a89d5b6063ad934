// A rank for the tests of whole jobs. Its first argument says what it does.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <mpi.h>

namespace {

int barriers = 0;

/// Needs no MPI_Init.
int use_session() {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm ranks = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
  MPI_Comm_create_from_group(all, "counting", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &ranks);
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, ranks);
  std::printf("%d ranks\n", count);
  MPI_Comm_free(&ranks);
  MPI_Group_free(&all);
  return MPI_Session_finalize(&session);
}

/// Rank 0 prints a line with each rank's value of `variable`, or with its MPI_APPNUM.
void gather(int rank, int ranks, const char* variable) {
  std::array<char, 256> text{};
  if (variable != nullptr) {
    const char* const value = std::getenv(variable);
    std::snprintf(text.data(), text.size(), "%s", value != nullptr ? value : "unset");
  } else {
    int* number = nullptr;
    int is_set = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set);
    std::snprintf(text.data(), text.size(), "%d", is_set != 0 ? *number : -1);
  }
  if (rank != 0)
    return void(MPI_Send(text.data(), text.size(), MPI_CHAR, 0, 0, MPI_COMM_WORLD));
  for (int source = 1; source < ranks; ++source) {
    std::printf("%s ", text.data());
    MPI_Recv(text.data(), text.size(), MPI_CHAR, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  std::puts(text.data());
}

} // namespace

// As a profiler does.
int MPI_Barrier(MPI_Comm comm) {
  ++barriers;
  return PMPI_Barrier(comm);
}

int main(int argc, char** argv) {
  const std::string_view task = argv[1];
  if (task == "session") {
    use_session();
    return use_session();
  }
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool is_last = rank == ranks - 1;
  if (task == "gather")
    gather(rank, ranks, argv[2]);
  if (task == "abort" && is_last)
    MPI_Abort(MPI_COMM_WORLD, std::atoi(argv[2]));
  if (task == "misuse" && is_last)
    MPI_Send(nullptr, 0, MPI_INT, 77, 0, MPI_COMM_WORLD);
  if (task == "stall" && is_last)
    MPI_Recv(nullptr, 0, MPI_INT, 0, 42, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  if (task == "profile")
    std::printf("%d barrier\n", barriers);
  return task == "exit" && is_last ? std::atoi(argv[2]) : 0;
}
