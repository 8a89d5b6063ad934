// Troupe inside a CAF application.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <caf/actor.hpp>
#include <caf/actor_cast.hpp>
#include <caf/actor_control_block.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/error.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/message.hpp>
#include <troupe/caf_seam.hpp>
#include <troupe/troupe.hpp>

namespace troupe {

/// Adds Troupe's message types and its `troupe.*` options. Call it before the actor system exists.
void configure(caf::actor_system_config& config);

/// A configuration that has been through `configure`, for `caf_main` to take or to derive from.
struct config : caf::actor_system_config {
  config() { configure(*this); }
};

/// The cause of an error that came from Troupe; nothing for any other error.
std::optional<errc> code_of(const caf::error& error);

/// The message of an error that came from Troupe; CAF's own text for any other error.
std::string describe(const caf::error& error);

namespace detail {

caf::error to_caf_error(const error& error);

/// Has `self` run `handler` once `pending` has finished.
void run_when_finished(request& pending, caf::actor_control_block* self,
                       std::function<void()> handler);

template <class Request>
struct continuation<Request, void> {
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
    else if constexpr (std::invocable<Handler&>)
      handler();
    else
      static_assert(std::invocable<Handler&>, "on_done takes nothing, a troupe::status, the "
                                              "request's container, or the container and a status");
  }

  template <class Handler>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a handler may change it.
  static void report(Request& finished, Handler& handler, caf::error failure) {
    if constexpr (!std::same_as<Request, atomic_request> &&
                  requires { handler(failure, finished.take()); })
      handler(failure, finished.take());
    else if constexpr (std::invocable<Handler&, caf::error&>)
      handler(failure);
    else
      static_assert(std::invocable<Handler&, caf::error&>,
                    "on_error takes a caf::error, and may take the request's container after it");
  }
};

/// Where a call puts the handle that it gets, and the interface that the actor must have.
struct wanted_handle {
  std::unique_ptr<holder> slot;
  void (*fill)(holder& slot, caf::strong_actor_ptr actor);
  std::set<std::string> interface;
};

/// Throws unless the engine is embedded.
caf::actor_system& system_of(const engine& owner);

/// Where pinned actors run.
std::shared_ptr<caf_context> lane_of(engine& owner);

/// Throws `errc::would_deadlock` in an event-based actor, and advises the `start_` form of `call`.
void require_may_block(std::string_view call);

operation* post_publish(engine& owner, caf::strong_actor_ptr actor, std::set<std::string> interface,
                        std::string_view name, const call_options& options);
operation* post_lookup(engine& owner, std::optional<destination> where, std::string_view name,
                       wanted_handle wanted, const call_options& options);
operation* post_spawn(engine& owner, destination where, std::string_view type,
                      const caf::message& arguments, wanted_handle wanted,
                      const call_options& options);
operation* post_room(engine& owner, const caf::strong_actor_ptr& receiver,
                     const wait_options& options);
void watch_members(engine& owner, const caf::strong_actor_ptr& watcher);
void watch_state(engine& owner, const caf::strong_actor_ptr& watcher);
void add_demand(const record_buffer& records, caf::strong_actor_ptr actor, std::size_t blocks);
peer peer_of(const engine& owner, const caf::strong_actor_ptr& actor);
void send_active_to(const group& ranks, handler_name name, caf::strong_actor_ptr actor,
                    const setting_values& settings);

template <class Handle>
wanted_handle want(const engine& owner) {
  return {std::make_unique<holder_of<Handle>>(Handle{}),
          [](holder& slot, caf::strong_actor_ptr actor) {
            static_cast<holder_of<Handle>&>(slot).container =
                caf::actor_cast<Handle>(std::move(actor));
          },
          system_of(owner).message_types<Handle>()};
}

} // namespace detail

template <class Handle>
requires requires(const Handle& actor) {
  actor.address();
}

void group::on_active(handler_name name, const Handle& actor,
                      const setting_values& settings) const {
  detail::send_active_to(*this, name, caf::actor_cast<caf::strong_actor_ptr>(actor), settings);
}

template <class Handle>
void stream::demand(const Handle& actor, std::size_t blocks) const {
  detail::add_demand(*records_, caf::actor_cast<caf::strong_actor_ptr>(actor), blocks);
}

template <class Handle>
request node::start_publish(const Handle& actor, std::string_view name,
                            const call_options& options) const {
  return adopt(detail::post_publish(*engine(), caf::actor_cast<caf::strong_actor_ptr>(actor),
                                    detail::system_of(*engine()).message_types(actor), name,
                                    options));
}

template <class Handle>
void node::publish(const Handle& actor, std::string_view name, const call_options& options) const {
  detail::require_may_block("publish");
  start_publish(actor, name, options).wait();
}

template <class Handle>
owning_request<Handle> node::start_lookup(destination where, std::string_view name,
                                          const call_options& options) const {
  return owning_request<Handle>{
      detail::post_lookup(*engine(), where, name, detail::want<Handle>(*engine()), options)};
}

template <class Handle>
Handle node::lookup(destination where, std::string_view name, const call_options& options) const {
  detail::require_may_block("lookup");
  return start_lookup<Handle>(where, name, options).take();
}

template <class Handle>
owning_request<Handle> node::start_lookup(std::string_view name,
                                          const call_options& options) const {
  return owning_request<Handle>{
      detail::post_lookup(*engine(), std::nullopt, name, detail::want<Handle>(*engine()), options)};
}

template <class Handle>
Handle node::lookup(std::string_view name, const call_options& options) const {
  detail::require_may_block("lookup");
  return start_lookup<Handle>(name, options).take();
}

template <class Handle>
owning_request<Handle> node::start_remote_spawn(destination where, std::string_view type,
                                                const caf::message& arguments,
                                                const call_options& options) const {
  return owning_request<Handle>{detail::post_spawn(*engine(), where, type, arguments,
                                                   detail::want<Handle>(*engine()), options)};
}

template <class Handle>
Handle node::remote_spawn(destination where, std::string_view type, const caf::message& arguments,
                          const call_options& options) const {
  detail::require_may_block("remote_spawn");
  return start_remote_spawn<Handle>(where, type, arguments, options).take();
}

template <class Function, class... Arguments>
auto node::spawn_pinned(Function function, Arguments&&... arguments) const {
  using actor = caf::infer_impl_from_fun_t<Function>;
  caf::actor_config settings;
  settings.init_fun = caf::detail::init_fun_factory<actor, Function>{}(
      std::move(function), std::forward<Arguments>(arguments)...);
  return caf::infer_handle_from_fun_t<Function>{
      detail::system_of(*engine()).spawn_impl<detail::pinned<actor>, caf::no_spawn_options>(
          settings, detail::lane_of(*engine()))};
}

template <class Actor, class... Arguments>
auto node::spawn_pinned(Arguments&&... arguments) const {
  return detail::system_of(*engine()).spawn<detail::pinned<Actor>>(
      detail::lane_of(*engine()), std::forward<Arguments>(arguments)...);
}

template <class Handle>
request node::room_for(const Handle& receiver, const wait_options& options) const {
  return adopt(
      detail::post_room(*engine(), caf::actor_cast<caf::strong_actor_ptr>(receiver), options));
}

template <class Handle>
void node::watch_members(const Handle& watcher) const {
  detail::watch_members(*engine(), caf::actor_cast<caf::strong_actor_ptr>(watcher));
}

template <class Handle>
void node::watch_state(const Handle& watcher) const {
  detail::watch_state(*engine(), caf::actor_cast<caf::strong_actor_ptr>(watcher));
}

template <class Handle>
peer node::peer_of(const Handle& actor) const {
  return detail::peer_of(*engine(), caf::actor_cast<caf::strong_actor_ptr>(actor));
}

} // namespace troupe
