#include "implementations.hpp"
#include "mpi/processes/intercommunicator.hpp"

namespace troupe::mpi {
namespace {

program program_of(const char* command, char** arguments, int ranks, const hints& given,
                   int number) {
  program made{.ranks = ranks, .name = "mpi", .folder = given.value_of("wdir").value_or("")};
  if (const auto host = given.value_of("host"); host && !is_local(*host))
    refuse(MPI_ERR_SPAWN,
           "ranks are spawned on the root's host, and so not on {:?}; choose a root there", *host);
  made.command = {locate(command, given.value_of("path").value_or(""), made.folder)};
  for (; arguments != nullptr && *arguments != nullptr; ++arguments)
    made.command.emplace_back(*arguments);
  made.variables = {{"MPIEXEC_APPNUM", given.value_of("appnum").value_or(std::to_string(number))}};
  if (const auto handler = given.value_of("mpi_initial_errhandler"))
    made.variables[initial_handler_variable] = *handler;
  return made;
}

/// The other ranks must hear of the root's mistake, so that is thrown only after the spawn.
template <class Describe>
void spawn(communicator& parents, int root, MPI_Comm& made, int* codes, Describe describe) {
  made = MPI_COMM_NULL;
  std::vector<program> programs;
  std::exception_ptr mistake;
  if (parents.intra().peer_at(root, MPI_ERR_ROOT) == parents.rank()) {
    try {
      programs = describe();
    } catch (const failure&) {
      mistake = std::current_exception();
    }
  }
  const auto set_codes = [&](int ranks, int code) {
    if (codes != nullptr)
      codes = std::fill_n(codes, std::max(ranks, 0), code);
  };
  try {
    const auto children =
        intercommunicator_from(parents, MPI_ERR_SPAWN, "MPI_Comm_spawn",
                               [&](const group& own) { return own.spawn(programs, root); });
    set_codes(children->peers, MPI_SUCCESS);
    made = hand_out(children);
  } catch (const failure&) {
    for (const program& each : programs)
      set_codes(each.ranks, MPI_ERR_SPAWN);
    if (mistake != nullptr)
      std::rethrow_exception(mistake);
    throw;
  }
}

} // namespace

void comm_spawn(const char* command, char** arguments, int ranks, MPI_Info given, int root,
                communicator& parents, MPI_Comm& made, int* codes) {
  comm_spawn_multiple(1, const_cast<char**>(&command), &arguments, &ranks, &given, root, parents,
                      made, codes);
}

void comm_spawn_multiple(int count, char** commands, char*** arguments, const int* ranks,
                         const MPI_Info* given, int root, communicator& parents, MPI_Comm& made,
                         int* codes) {
  spawn(parents, root, made, codes, [&] {
    const auto sizes = array_of(ranks, count, "array_of_maxprocs");
    array_of(given, count, "array_of_info");
    std::vector<program> programs;
    for (int number = 0;
         const char* const command : array_of(commands, count, "array_of_commands")) {
      const int size = sizes[static_cast<std::size_t>(number)];
      if (size < 0)
        refuse(MPI_ERR_ARG, "maxprocs is {}", size);
      // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it has `count` entries too.
      char** const words = arguments != nullptr ? arguments[number] : nullptr;
      if (size != 0)
        programs.push_back(
            program_of(&out(command, "the command"), words, size, hints_of(given[number]), number));
      ++number;
    }
    if (programs.empty())
      refuse(MPI_ERR_ARG, "it is asked for no process");
    return programs;
  });
}

} // namespace troupe::mpi
