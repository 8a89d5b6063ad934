#include "drivers/signal_watch.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

struct signal_slot {
  sem_t wake;
  std::atomic<bool> signalled;
  std::atomic<bool> ending;
  std::atomic<pid_t> watcher;
};

// A handler can reach nothing but globals.
std::mutex installing;
std::array<signal_slot, NSIG> signal_slots;

signal_slot& slot_of(int number) noexcept {
  return signal_slots[static_cast<std::size_t>(number)];
}

void on_signal(int number) {
  const int kept = errno;
  if (::getpid() == slot_of(number).watcher) {
    slot_of(number).signalled = true;
    ::sem_post(&slot_of(number).wake);
  } else {
    // A forked child has the handler, but not the thread.
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  errno = kept;
}

bool handler_is(int number, void (*handler)(int)) {
  struct sigaction present {};
  return ::sigaction(number, nullptr, &present) == 0 && present.sa_handler == handler;
}

} // namespace

std::unique_ptr<signal_watch> signal_watch::start(int number, std::function<void()> respond) {
  const std::lock_guard lock{installing};
  return handler_is(number, SIG_DFL) && slot_of(number).watcher != ::getpid()
             ? std::make_unique<signal_watch>(number, std::move(respond))
             : nullptr;
}

signal_watch::signal_watch(int number, std::function<void()> respond) : number_{number} {
  signal_slot& slot = slot_of(number);
  ::sem_init(&slot.wake, 0, 0);
  slot.signalled = slot.ending = false;
  slot.watcher = ::getpid();
  thread_ = start_service_thread("troupe.signal", [&slot, respond = std::move(respond)] {
    for (bool is_last = false; !is_last;) {
      ::sem_wait(&slot.wake);
      is_last = slot.ending;
      if (slot.signalled.exchange(false))
        respond();
    }
  });
  std::signal(number, on_signal);
}

signal_watch::~signal_watch() {
  const std::lock_guard lock{installing};
  slot_of(number_).ending = true;
  ::sem_post(&slot_of(number_).wake);
  thread_.join();
  if (handler_is(number_, on_signal))
    std::signal(number_, SIG_DFL);
  slot_of(number_).watcher = 0;
}

} // namespace troupe::drivers
