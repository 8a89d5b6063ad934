#pragma once

#include <caf/make_actor.hpp>

#include "actors/runtime/caf_seam.hpp"

namespace troupe::actors {

/// A local handle without a mailbox. It passes each message on from its sender's thread.
class forwarder : public seam::proxy_base {
public:
  explicit forwarder(caf::actor_config& config) noexcept : seam::proxy_base{config} {}

  /// Tells those who hold it from other nodes, its monitors and its links.
  void end() { cleanup(caf::make_error(caf::exit_reason::unreachable), nullptr); }

private:
  void kill_proxy(seam::context* /*host*/, caf::error /*reason*/) final {}
};

template <class Forwarder, class... Arguments>
caf::strong_actor_ptr make_forwarder(caf::actor_system& system, Arguments&&... arguments) {
  caf::actor_config config;
  return caf::make_actor<Forwarder, caf::strong_actor_ptr>(system.next_actor_id(), system.node(),
                                                           &system, config,
                                                           std::forward<Arguments>(arguments)...);
}

/// Null unless the handle, which may have come from anywhere, is a `Forwarder`.
template <class Forwarder>
Forwarder* forwarder_of(const caf::strong_actor_ptr& handle) noexcept {
  return handle != nullptr ? dynamic_cast<Forwarder*>(handle->get()) : nullptr;
}

inline bool has_ended(const caf::strong_actor_ptr& actor) noexcept {
  return actor->get()->getf(caf::abstract_actor::is_terminated_flag);
}

/// Sends an anonymous message.
template <class... Values>
void notify(const caf::strong_actor_ptr& to, Values&&... values) {
  seam::enqueue(*to->get(), caf::make_message_id(),
                caf::make_message(std::forward<Values>(values)...));
}

/// Asks an actor to quit once it has read its mailbox.
inline void dismiss(const caf::strong_actor_ptr& actor) {
  notify(actor, caf::exit_msg{{}, caf::make_error(caf::exit_reason::user_shutdown)});
}

/// Ends an actor ahead of its mailbox, without asking.
inline void kill(const caf::strong_actor_ptr& actor) {
  seam::enqueue(*actor->get(), caf::make_message_id(caf::message_priority::high),
                caf::make_message(caf::exit_msg{{}, caf::make_error(caf::exit_reason::kill)}));
}

} // namespace troupe::actors
