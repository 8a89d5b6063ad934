// MPI_Init and MPI_Finalize, between which MPI_COMM_WORLD and MPI_COMM_SELF exist.

#include <unistd.h>

#include <fstream>
#include <thread>

#include <troupe/mpi.hpp>

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/point_to_point/request.hpp"
#include "mpi/processes/intercommunicator.hpp"

namespace troupe::mpi {
namespace {

constinit std::atomic<bool> has_initialised = false;
constinit std::atomic<bool> has_finalised = false;
constinit std::atomic<int> thread_level = MPI_THREAD_SINGLE;
std::thread::id main_thread;

[[gnu::constructor]] void predefine_environment() {
  predefine(std::make_shared<info>(), MPI_INFO_ENV);
}

void predefine_communicator(int handle, const char* name, std::vector<peer> members) {
  const auto made = std::make_shared<communicator>(
      communicator_plan{static_cast<std::uint64_t>(handle), make_group(std::move(members))}, name);
  made->name = name;
  predefine(made, handle);
  // The default stays unset, since setting one on `MPI_COMM_SELF` diverts errors from the world's.
  if (error_handler& initial = initial_error_handler(); initial.handle != MPI_ERRORS_ARE_FATAL)
    set_error_handler(*made, initial);
}

hints describe_start() {
  hints values;
  std::ifstream command_line{"/proc/self/cmdline"};
  std::vector<std::string> words;
  for (std::string word; std::getline(command_line, word, '\0');)
    words.push_back(word);
  if (!words.empty())
    values.set("command", words.front().substr(0, MPI_MAX_INFO_VAL));
  if (words.size() > 1)
    values.set(
        "argv",
        fmt::to_string(fmt::join(std::span{words}.subspan(1), " ")).substr(0, MPI_MAX_INFO_VAL));
  if (const char* const handler = std::getenv(initial_handler_variable))
    values.set("mpi_initial_errhandler", handler);
  return values;
}

/// A rank may still be the target of others' accesses, or owe them the decision of an agreement.
void await_other_ranks(const communicator& world) {
  try {
    // The barrier is a collective of the world, so it fails if another rank is in a different call.
    if (!this_process().outlives_losses)
      return void(world.ranks.named("MPI_Finalize").barrier().wait());
  } catch (const error& thrown) {
    if (thrown.code() == errc::peer_lost && thrown.rank())
      refuse(MPIX_ERR_PROC_FAILED, "rank {} has ended without calling it", *thrown.rank());
    if (thrown.code() != errc::revoked)
      throw;
  }
  world.ranks.scope("finalize").named("MPI_Finalize").agree(0).wait();
}

} // namespace

void init_thread(int required, int& provided) {
  if (required < MPI_THREAD_SINGLE || required > MPI_THREAD_MULTIPLE)
    refuse(MPI_ERR_ARG, "there is no level {} of thread support", required);
  if (has_initialised)
    refuse(MPI_ERR_OTHER, "MPI has been initialised already");
  const process& running = start_process();
  if (required == MPI_THREAD_MULTIPLE)
    requests.share_between_threads();
  predefine_communicator(MPI_COMM_WORLD, "MPI_COMM_WORLD", running.peers);
  predefine_communicator(MPI_COMM_SELF, "MPI_COMM_SELF", {running.host.id()});
  find<info>(MPI_INFO_ENV).values = describe_start();
  find<info>(MPI_INFO_ENV).values.set("maxprocs", std::to_string(running.universe.size()));
  join_parents();
  main_thread = std::this_thread::get_id();
  provided = thread_level = required;
  has_initialised = true;
}

void init() {
  int provided = 0;
  init_thread(MPI_THREAD_SINGLE, provided);
}

void finalize() {
  auto& world = find<communicator>(MPI_COMM_WORLD);
  auto& self = find<communicator>(MPI_COMM_SELF);
  delete_attributes(self);
  delete_attributes(world);
  await_other_ranks(world);
  has_finalised = true;
  end_process();
  sweep_freed_requests();
  retire(self);
  retire(world);
}

void initialized(bool& flag) {
  flag = has_initialised;
}

void finalized(bool& flag) {
  flag = has_finalised;
}

void query_thread(int& provided) {
  provided = has_initialised ? thread_level.load() : MPI_THREAD_MULTIPLE;
}

void is_thread_main(bool& flag) {
  flag = main_thread == std::this_thread::get_id();
}

void info_create_env(MPI_Info& made) {
  made = hand_out(describe_start());
}

void use_node(node& applications) try {
  start_process(&applications);
} catch (const failure& refused) {
  throw error{errc::invalid_argument, fmt::format("use_node has failed: {}", refused.what())};
}

node& node_in_use() try { return this_process().host; } catch (const failure& refused) {
  throw error{errc::closed, fmt::format("node_in_use has failed: {}", refused.what())};
}

group group_of(MPI_Comm ranks) try {
  const auto& found = find<communicator>(ranks);
  return found.ranks.scope("application").named(found.label);
} catch (const failure& refused) {
  throw error{errc::invalid_argument, fmt::format("group_of has failed: {}", refused.what())};
}

} // namespace troupe::mpi
