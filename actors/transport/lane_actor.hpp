#pragma once

#include <concepts>

#include "actors/transport/environment.hpp"
#include "actors/transport/messages.hpp"

namespace troupe::actors {

/// An engine actor. It handles each of `Messages` in a member function called `on`.
template <class... Messages>
class lane_actor : public pinned_actor {
public:
  template <class Message>
  static constexpr bool accepts = (std::same_as<Message, Messages> || ...);

  lane_actor(caf::actor_config& config, const environment& known)
      : pinned_actor{config, known.home}, known_{known} {}

protected:
  template <class Actor, class Message>
  [[gnu::always_inline]] void tell(Actor* recipient, Message message) noexcept {
    home().deliver(*recipient, std::move(message));
  }

  const environment& known_;
};

/// A share of an actor's private state that has a job of its own. It runs only inside that actor's
/// handlers, and may take some of its messages.
class actor_part {
protected:
  explicit actor_part(const environment& known) noexcept : known_{known} {}

  template <class Actor, class Message>
  [[gnu::always_inline]] void tell(Actor* recipient, Message message) const noexcept {
    known_.home.deliver(*recipient, std::move(message));
  }

  const environment& known_;
};

// clang-format off
template <class Message, class Part>
concept handled_by = requires(Part& part, Message message) { part.on(std::move(message)); };
// clang-format on

} // namespace troupe::actors
