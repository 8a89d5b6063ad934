#include "actors/api/process_hooks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

#include "actors/api/engine.hpp"
#include "actors/api/exit_flush.hpp"
#include "drivers/memory/memory_reserve.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::detail {
namespace {

/// Never destroyed, since a node in a global variable may outlive any other static.
struct process_state {
  std::mutex mutex; ///< The new-handler takes it, so nothing may be allocated under it.
  std::list<engine*> engines;
  std::uint32_t last_number = 0;
  std::atomic<bool> is_exiting = false;
  std::new_handler applications_handler = nullptr;
};

process_state& this_process();

/// Lanes do not record their thread, so an application's allocation may get the reserve by chance.
bool may_be_engine_allocation() noexcept {
  const std::lock_guard lock{this_process().mutex};
  return drivers::is_service_thread ||
         std::ranges::any_of(this_process().engines,
                             [](const engine* each) { return each->known().home.is_entered(); });
}

void on_failed_allocation() {
  if (may_be_engine_allocation() && drivers::memory_reserve::spend())
    return;
  // An allocation too large for the reserve has just used all of it up.
  drivers::memory_reserve::refill();
  if (this_process().applications_handler == nullptr)
    throw std::bad_alloc{};
  this_process().applications_handler();
}

process_state& this_process() {
  // On the heap, it would leak each time that the library is unloaded.
  alignas(process_state) static std::array<std::byte, sizeof(process_state)> room;
  static process_state& state = *new (room.data()) process_state;
  return state;
}

/// The engine with the lowest number above `number`, or null.
std::shared_ptr<engine> engine_after(std::uint32_t number) {
  const std::lock_guard lock{this_process().mutex};
  for (engine* const each : this_process().engines)
    if (auto alive = each->number() > number ? each->weak_from_this().lock() : nullptr)
      return alive;
  return nullptr;
}

std::vector<std::shared_ptr<engine>> open_lanes() {
  std::vector<std::shared_ptr<engine>> open;
  for (auto each = engine_after(0); each != nullptr; each = engine_after(each->number()))
    if (!each->known().home.has_stopped())
      open.push_back(each);
  return open;
}

/// It runs after the program's statics are destroyed, so a global node has closed by then.
[[gnu::destructor]] void report_lost_sends_at_exit() noexcept try {
  report_unfinished_sends(open_lanes());
} catch (const std::bad_alloc&) {
  drivers::logger::error("no memory is left to look for unfinished sends before the exit");
}

void flush_open_lanes() noexcept try {
  if (!this_process().is_exiting.exchange(true))
    flush_before_exit(open_lanes());
} catch (const std::bad_alloc&) {
  drivers::logger::error("no memory is left to deliver the last messages before the exit");
}

/// An `exit` destroys its thread's variables before any static one. So on the main thread, whose
/// end is the process's, the flush comes while pending requests still have their buffers.
void flush_ahead_of_statics() {
  struct main_thread_end {
    ~main_thread_end() { flush_open_lanes(); }
  };
  if (::gettid() == ::getpid()) [[maybe_unused]]
    thread_local const main_thread_end hook;
}

void install_hooks() {
  std::atexit(flush_open_lanes);
  this_process().applications_handler = std::set_new_handler(on_failed_allocation);
  ::pthread_atfork([] { this_process().mutex.lock(); }, [] { this_process().mutex.unlock(); },
                   [] {
                     this_process().mutex.unlock();
                     for (engine* const each : this_process().engines)
                       each->abandon("the node is the parent process's");
                   });
}

} // namespace

process_hooks::process_hooks(engine& owner) {
  static std::once_flag installed;
  std::call_once(installed, install_hooks);
  flush_ahead_of_statics();
  if (!drivers::memory_reserve::refill())
    throw std::bad_alloc{};
  std::list made{&owner};
  entry_ = made.begin();
  const std::lock_guard lock{this_process().mutex};
  this_process().engines.splice(this_process().engines.end(), made);
  number_ = ++this_process().last_number;
}

std::shared_ptr<engine> process_hooks::find(std::uint32_t number) {
  const std::lock_guard lock{this_process().mutex};
  const auto found = std::ranges::find(this_process().engines, number, &engine::number);
  return found != this_process().engines.end() ? (*found)->weak_from_this().lock() : nullptr;
}

process_hooks::~process_hooks() {
  const std::lock_guard lock{this_process().mutex};
  this_process().engines.erase(entry_);
}

} // namespace troupe::detail
