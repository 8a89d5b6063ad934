#include <caf/scheduled_actor.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/continuations.hpp"
#include "actors/api/engine.hpp"
#include "actors/api/handlers.hpp"
#include "actors/runtime/caf_codec.hpp"
#include "actors/services/rma/target.hpp"

namespace troupe {
namespace {

/// Counts the active messages in one actor's mailbox, and holds back more when it is full.
class mailbox_window final : public actors::seam::receipt::counter {
public:
  explicit mailbox_window(std::shared_ptr<detail::engine> owner) noexcept
      : owner_{std::move(owner)} {}

  bool admit(std::uint64_t bytes) noexcept {
    const auto is_full = [&] { return unread_ >= limit_; };
    // Set the flag and then look again, in case the actor reads its last message just now.
    if (is_full() && (is_holding_ = true) && is_full())
      return false;
    unread_ += static_cast<std::int64_t>(protocols::message_cost(bytes));
    return true;
  }

  /// The actor has read a message of this cost.
  void add(std::uint64_t cost) noexcept override {
    if ((unread_ -= static_cast<std::int64_t>(cost)) < limit_ / 2 && is_holding_.exchange(false))
      owner_->post(actors::room_made{});
  }

private:
  std::shared_ptr<detail::engine> owner_;
  std::int64_t limit_ = static_cast<std::int64_t>(owner_->settings().active_window);
  std::atomic<std::int64_t> unread_ = 0; ///< Signed: a closing node delivers without counting.
  std::atomic<bool> is_holding_ = false;
};

} // namespace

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

/// `handler` is installed as a response handler, so it suits typed actors and keeps `self` alive.
void detail::run_when_finished(request& pending, caf::actor_control_block* self,
                               std::function<void()> handler) {
  auto* const actor = dynamic_cast<caf::scheduled_actor*>(self->get());
  if (actor == nullptr)
    throw error{errc::invalid_argument, "then needs an event-based actor; a blocking one can wait"};
  operation* const op = access::operation_of(pending);
  require_detachable(pending, "then");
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
  const std::shared_ptr<const group_state>& state = access::state_of(ranks);
  actors::handler_entry entry = actors::entry_for(state, name, false, settings);
  const auto window = std::make_shared<mailbox_window>(state->owner);
  entry.admit = [window](std::uint64_t bytes) { return window->admit(bytes); };
  entry.on_message = [actor = std::move(actor), window,
                      users = &state->owner->known().users](const active_message& message) {
    actor->get()->enqueue(actors::seam::make_counted_element(
                              {window, protocols::message_cost(message.data.size())},
                              std::int32_t{message.source}, message.tag, message.keep()),
                          users->scheduling());
  };
  actors::add_entry(std::move(entry));
}

} // namespace troupe
