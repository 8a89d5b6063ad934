// Troupe inside a CAF application.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <caf/actor_control_block.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/error.hpp>
#include <troupe/troupe.hpp>

namespace troupe {

/// Adds Troupe's message types and its `troupe.*` options. Call it before the actor system exists.
void configure(caf::actor_system_config& config);

/// The cause of an error that came from Troupe; nothing for any other error.
std::optional<errc> code_of(const caf::error& error);

/// The sentence of an error that came from Troupe; CAF's own text for any other error.
std::string describe(const caf::error& error);

namespace detail {

caf::error to_caf_error(const error& error);

/// Has `self` run `handler` once `pending` has finished.
void run_when_finished(request& pending, caf::actor_control_block* self,
                       std::function<void()> handler);

template <class Request>
struct continuation {
  template <class Self, class OnDone, class OnError>
  static void attach(Request&& pending, Self self, OnDone on_done, OnError on_error) {
    // CAF copies handlers, and neither a request nor the caller's handlers need be copyable.
    struct state {
      Request pending;
      OnDone on_done;
      OnError on_error;
    };
    std::shared_ptr<state> shared{
        new state{std::move(pending), std::move(on_done), std::move(on_error)}};
    run_when_finished(shared->pending, self->ctrl(), [shared] {
      std::error_code code;
      const status result = shared->pending.wait(code);
      if (code)
        report(shared->pending, shared->on_error, to_caf_error(*shared->pending.failure()));
      else
        report(shared->pending, shared->on_done, result);
    });
  }

  template <class Handler>
  static void report(Request& finished, Handler& handler, status result) {
    if constexpr (requires { handler(finished.take(), result); })
      handler(finished.take(), result);
    else if constexpr (requires { handler(finished.take()); })
      handler(finished.take());
    else if constexpr (std::invocable<Handler&, status>)
      handler(result);
    else
      handler();
  }

  template <class Handler>
  static void report(Request& finished, Handler& handler, caf::error failure) {
    if constexpr (requires { handler(failure, finished.take()); })
      handler(failure, finished.take());
    else
      handler(failure);
  }
};

} // namespace detail
} // namespace troupe
