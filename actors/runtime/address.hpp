#pragma once

#include <memory>
#include <tuple>
#include <utility>

#include "actors/runtime/lane.hpp"

namespace troupe::actors {

/// An actor of any class, known only by the messages that it takes. This is how a lower layer
/// reaches a higher one. A message costs one indirect call more than through a plain pointer.
template <bool MayIgnore, class... Messages>
class basic_address {
public:
  basic_address() noexcept = default;

  template <class Actor>
  basic_address(Actor* actor) noexcept : actor_{actor}, handlers_{&handlers_of<Actor>} {}

  explicit operator bool() const noexcept { return actor_ != nullptr; }
  bool operator==(const basic_address&) const = default;
  pinned_actor* actor() const noexcept { return actor_; }

  /// Only the thread that has entered the actor's lane may call this.
  template <class Message>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): most handlers take it over.
  void send(Message message) const noexcept {
    std::get<handler<Message>> (*handlers_)(*actor_, message);
  }

private:
  template <class Message>
  using handler = void (*)(pinned_actor&, Message&) noexcept;

  template <class Actor, class Message>
  static void deliver(pinned_actor& actor, Message& message) noexcept {
    if constexpr (!MayIgnore || Actor::template accepts<Message>)
      actor.home().deliver(static_cast<Actor&>(actor), std::move(message));
  }

  template <class Actor>
  static constexpr std::tuple<handler<Messages>...> handlers_of{&deliver<Actor, Messages>...};

  pinned_actor* actor_ = nullptr;
  const std::tuple<handler<Messages>...>* handlers_ = nullptr;
};

/// An actor that handles all of `Messages`.
template <class... Messages>
using address = basic_address<false, Messages...>;

/// An actor that may handle only some of `Messages`. The others are dropped.
template <class... Messages>
using subscriber = basic_address<true, Messages...>;

/// An actor's address for other threads. It keeps the lane in memory, though not running.
template <class Actor>
struct thread_safe_address {
  /// Returns false if the lane has stopped.
  template <class Message>
  bool post(Message message) const noexcept {
    return home->post(*actor, std::move(message));
  }

  std::shared_ptr<lane> home;
  Actor* actor;
};

} // namespace troupe::actors
