#include <caf/scheduled_actor.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/sequels.hpp"
#include "actors/engine.hpp"

namespace troupe {

bool detail::is_configured(const caf::actor_system_config& config) {
  return actors::seam::has_option(config, protocols::setting_table().front().name);
}

void configure(caf::actor_system_config& config) {
  if (detail::is_configured(config))
    return;
  actors::seam::prepare(config);
  for (const protocols::setting& each : protocols::setting_table())
    actors::seam::add_option(config, std::string{each.name}, std::string{each.help});
}

std::string describe(const caf::error& error) {
  if (code_of(error) && error.context().match_elements<std::string>())
    return error.context().get_as<std::string>(0);
  return to_string(error);
}

/// The handler waits as one for a response does, so it suits typed actors and keeps `self` alive.
void detail::run_when_finished(request& pending, caf::actor_control_block* self,
                               std::function<void()> handler) {
  auto* const actor = dynamic_cast<caf::scheduled_actor*>(self->get());
  if (actor == nullptr)
    throw error{errc::invalid_argument, "then needs an event-based actor; a blocking one can wait"};
  operation* const op = access::operation_of(pending);
  if (op != nullptr)
    require_detachable(*op, "then");
  const auto id = actor->new_request_id(caf::message_priority::normal).response_id();
  actor->add_multiplexed_response_handler(id, caf::behavior{[run = std::move(handler)] { run(); }});
  auto respond = [id, keep = caf::strong_actor_ptr{self}] {
    actors::seam::enqueue(*keep->get(), id, caf::make_message());
  };
  op == nullptr ? respond() : when_finished(*op, std::move(respond));
}

void detail::send_active_to(const group& ranks, handler_name name, caf::strong_actor_ptr actor,
                            const setting_values& settings) {
  if (actor == nullptr)
    throw error{errc::invalid_argument,
                fmt::format("the handler {:?} was given a null actor", name.text())};
  ranks.on_active(
      name,
      [actor = std::move(actor),
       users = &access::state_of(ranks)->owner->known().users](const active_message& message) {
        actors::seam::enqueue(
            *actor->get(), caf::make_message_id(),
            caf::make_message(std::int32_t{message.source}, message.tag, message.keep()),
            users->scheduling());
      },
      settings);
}

} // namespace troupe
