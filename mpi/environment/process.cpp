#include "mpi/environment/process.hpp"

#include <cstdio>
#include <cstdlib>

#include "implementations.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {
namespace {

/// The process is never destroyed, since other threads may still be in MPI when the process exits.
constinit std::atomic<process*> started = nullptr;
constinit std::atomic<bool> has_ended = false;
constinit std::atomic<bool> stays_until_exit = false;

void close_own_node() {
  if (!has_ended.exchange(true) && started.load()->own)
    started.load()->own->close();
}

[[noreturn]] void end_alone(int code) {
  std::fflush(nullptr);
  std::_Exit(code % 256 == 0 && code != 0 ? 1 : code);
}

[[noreturn]] void end_job(int code) {
  if (started != nullptr && !has_ended)
    started.load()->host.abort(code);
  end_alone(code);
}

/// Solvers free and allocate the same work arrays in each step. Until glibc has seen one long block
/// freed, it gives such memory back to the kernel every time, and the program faults it in again.
void keep_freed_memory() {
  constexpr std::size_t long_block = 4 << 20;
  void* volatile const block = std::malloc(long_block);
  std::free(block);
}

void print_error(const std::string& sentence) {
  const process* const running = started;
  fmt::print(stderr, "troupe: {}{}\n",
             running != nullptr ? fmt::format("rank {}: ", running->universe.rank()) : "",
             sentence);
}

} // namespace

process::process(node* applications)
    : host{applications != nullptr ? *applications
                                   : own.emplace(node_options{.settings = chosen_settings()})},
      universe{host.universe().scope("mpi")}, self{universe.subgroup({universe.rank()})},
      peers{universe.peers()}, outlives_losses{host.outlives_losses()} {
  keep_freed_memory();
  if (host.is_gpu_aware())
    expect_device_pointers();
}

process& start_process(node* applications) {
  static constinit std::mutex starting;
  const std::lock_guard lock{starting};
  if (started == nullptr)
    started = new process{applications};
  else if (applications != nullptr)
    refuse(MPI_ERR_OTHER, "MPI has its node already");
  return this_process();
}

bool process::has_all_of(std::span<const peer> members) const noexcept {
  return std::ranges::all_of(members,
                             [&](peer each) { return std::ranges::binary_search(peers, each); });
}

process* started_process() noexcept {
  return started;
}

process& this_process() {
  if (started == nullptr || has_ended)
    refuse(MPI_ERR_OTHER, "it was called {}", has_ended ? "after MPI_Finalize" : "before MPI_Init");
  return *started;
}

void end_process() {
  if (!stays_until_exit)
    close_own_node();
}

void keep_process_until_exit() {
  if (stays_until_exit.exchange(true))
    return;
  std::atexit([] {
    try {
      close_own_node();
    } catch (const error& failure) {
      print_error(failure.what());
    }
  });
}

setting_values& chosen_settings() {
  // Other MPIs store short messages without limit, and many programs count on that.
  static setting_values& values = *new setting_values{std::getenv("TROUPE_CREDIT") == nullptr
                                                          ? setting_values{{"credit", "256MiB"}}
                                                          : setting_values{}};
  return values;
}

void end_by_error(const std::string& sentence, int error_class) {
  print_error(sentence);
  // The launcher is ending the job, and an abort would take the blame from the rank that has
  // failed. If the loss came during `MPI_Init`, there is no process yet.
  if (error_class == MPIX_ERR_PROC_FAILED && started != nullptr && !started.load()->outlives_losses)
    end_alone(error_class);
  end_job(error_class > 0 && error_class < 126 ? error_class : 1);
}

void end_without_parents(const std::string& why) {
  print_error("the spawn has failed, and so this rank ends: " + why);
  end_alone(0);
}

void abort(MPI_Comm ranks, int code) {
  if (ranks == MPI_COMM_SELF && started != nullptr && started.load()->outlives_losses)
    end_alone(code);
  end_job(code);
}

} // namespace troupe::mpi
