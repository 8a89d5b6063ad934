// A rank for the tests of whole jobs. Its first argument says what it does.

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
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

/// Rank 0 of each side prints how many ranks the other has, by their own word.
void count_across(int rank, MPI_Comm sides) {
  const int one = 1;
  int count = 0;
  MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, sides);
  if (rank == 0)
    std::printf("%d over there\n", count);
  MPI_Comm_disconnect(&sides);
}

/// The visitor dies with a lock on the server's memory, which the server then asks for.
void die_with_lock(bool serves, MPI_Comm sides) {
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  MPI_Intercomm_merge(sides, serves ? 0 : 1, &both);
  MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
  MPI_Win_allocate(1, 1, MPI_INFO_NULL, both, &base, &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  if (!serves)
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  int ignored = 0;
  MPIX_Comm_agree(both, &ignored);
  if (!serves)
    std::raise(SIGKILL);
  if (MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window) == MPIX_ERR_PROC_FAILED)
    std::puts("lost");
  MPI_Win_free(&window);
}

/// The name of the port goes through the FIFO `path`.
void meet(int rank, bool serves, const char* path, bool dies) {
  std::array<char, MPI_MAX_PORT_NAME> name{};
  if (rank == 0 && serves) {
    MPI_Open_port(MPI_INFO_NULL, name.data());
    std::ofstream{path} << name.data() << '\n';
  } else if (rank == 0) {
    std::ifstream{path}.read(name.data(), name.size() - 1);
  }
  MPI_Comm sides = MPI_COMM_NULL;
  (serves ? MPI_Comm_accept : MPI_Comm_connect)(name.data(), MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                                &sides);
  if (dies)
    die_with_lock(serves, sides);
  else
    count_across(rank, sides);
}

/// The new ranks may first raise a signal.
void spawn(int rank, char** words) {
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Comm_get_parent(&sides);
  const bool is_new = sides != MPI_COMM_NULL;
  if (!is_new)
    MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &sides, nullptr);
  MPI_Comm_set_errhandler(sides, MPI_ERRORS_RETURN);
  int ignored = 0;
  MPIX_Comm_agree(sides, &ignored);
  if (is_new && words[2] != nullptr)
    std::raise(std::atoi(words[2]));
  if (words[2] == nullptr)
    count_across(rank, sides);
  else if (MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, sides, MPI_STATUS_IGNORE) ==
           MPIX_ERR_PROC_FAILED)
    std::puts("lost");
}

void die_while_spawning(const char* self) {
  std::string script = "kill -KILL " + std::to_string(::getpid()) + "; exec " + self + " gather";
  std::string flag = "-c";
  std::array<char*, 3> words{flag.data(), script.data(), nullptr};
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Comm_spawn("sh", words.data(), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &sides, nullptr);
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
  if (task == "serve" || task == "visit")
    meet(rank, task == "serve", argv[2], argc > 3);
  if (task == "spawn")
    spawn(rank, argv);
  if (task == "orphan")
    die_while_spawning(argv[0]);
  if (task == "vanish" && is_last)
    return 0;
  if (task == "abort" && is_last)
    MPI_Abort(MPI_COMM_WORLD, std::atoi(argv[2]));
  if (task == "misuse" && is_last)
    MPI_Send(nullptr, 0, MPI_INT, 77, 0, MPI_COMM_WORLD);
  if (task == "stall" && is_last)
    MPI_Recv(nullptr, 0, MPI_INT, 0, 42, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (task != "vanish")
    MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  // Longer than the launcher waits for ranks that are still in a job that has failed.
  if (task == "linger" && !is_last && ::usleep(1'500'000) == 0)
    std::puts("results");
  if (task == "profile")
    std::printf("%d barrier\n", barriers);
  return (task == "exit" || task == "linger") && is_last ? std::atoi(argv[2]) : 0;
}
