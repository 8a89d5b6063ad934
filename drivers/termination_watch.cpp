#include "drivers/termination_watch.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

// A handler can reach nothing but globals.
std::mutex installing;
sem_t wake;
std::atomic<bool> signalled;
std::atomic<pid_t> watcher;

void on_signal(int number) {
  const int kept = errno;
  if (::getpid() == watcher) {
    signalled = true;
    ::sem_post(&wake);
  } else {
    // A forked child has the handler, but not the thread.
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  errno = kept;
}

bool handler_is(void (*handler)(int)) {
  struct sigaction present {};
  return ::sigaction(SIGTERM, nullptr, &present) == 0 && present.sa_handler == handler;
}

} // namespace

std::unique_ptr<termination_watch> termination_watch::start(std::function<void()> respond) {
  const std::lock_guard lock{installing};
  return handler_is(SIG_DFL) ? std::make_unique<termination_watch>(std::move(respond)) : nullptr;
}

termination_watch::termination_watch(std::function<void()> respond) {
  ::sem_init(&wake, 0, 0);
  signalled = false;
  watcher = ::getpid();
  thread_ = start_service_thread("troupe.sigterm", [respond = std::move(respond)] {
    while (::sem_wait(&wake) != 0) {
    }
    if (signalled)
      respond();
  });
  std::signal(SIGTERM, on_signal);
}

termination_watch::~termination_watch() {
  const std::lock_guard lock{installing};
  ::sem_post(&wake);
  thread_.join();
  if (handler_is(on_signal))
    std::signal(SIGTERM, SIG_DFL);
}

} // namespace troupe::drivers
