// Troupe's own threads take no signal that is meant for the application.
#pragma once

#include <pthread.h>

#include <csignal>
#include <optional>
#include <thread>
#include <utility>

namespace troupe::drivers {

/// While it lives, this thread blocks signals, and so do the threads that it starts. The signals of
/// faults, such as SIGSEGV, stay unblocked, or they would end the process without running its crash
/// handler.
class signals_blocked {
public:
  signals_blocked() noexcept {
    sigset_t all;
    ::sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
      ::sigdelset(&all, fault);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }

  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;

  ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
  sigset_t before_{};
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_service_thread = false;

/// Asks Linux to give this thread short time slices. From 6.12 on, such a thread preempts one that
/// computes as soon as it wakes; its share of the time stays the same.
void request_short_time_slices() noexcept;

/// Starts a thread that blocks signals. A thread that `runs_actors` instead keeps its starter's
/// signal mask, as CAF's workers do, since a process that an actor starts would inherit it.
template <class Body>
std::thread start_service_thread(const char* name, Body body, bool runs_actors = false) {
  std::optional<signals_blocked> for_the_thread;
  if (!runs_actors)
    for_the_thread.emplace();
  return std::thread{[name, body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    is_service_thread = true;
    request_short_time_slices();
    body();
  }};
}

} // namespace troupe::drivers
