#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include <troupe/peer.hpp>

namespace troupe::actors {

class pinned_actor;

/// A packet of a small track, as a trace shows it. An actor's `crossing_of` says that a message
/// sends or delivers such a packet.
struct crossing {
  peer with;
  std::size_t bytes;
  bool leaves;
};

/// A typed message that has to wait, with its recipient. It must be opened exactly once.
///
/// It is the one message type that CAF sees, so engine messages need no type ids and no copying.
class envelope {
public:
  /// The type-erased part, shared by all envelopes with the same actor and message types.
  struct contents {
    void (*open)(pinned_actor&, const std::byte*);
    std::optional<crossing> (*packet)(const pinned_actor&, const std::byte*); ///< May be null.
    const std::type_info& actor;
    const std::type_info& message;
  };

  envelope() noexcept = default;

  template <class Actor, class Message>
  envelope(Actor& to, Message message) : recipient_{&to}, what_{&contents_of<Actor, Message>} {
    if constexpr (std::is_trivially_copyable_v<Message>) {
      static_assert(sizeof(Message) <= sizeof content_, "this message would need an allocation");
      new (content_.data()) Message{message};
    } else {
      new (content_.data()) Message* {new Message{std::move(message)}};
    }
  }

  pinned_actor& recipient() const noexcept { return *recipient_; }
  const contents& what() const noexcept { return *what_; }

  std::optional<crossing> packet() const noexcept {
    return what_->packet != nullptr ? what_->packet(*recipient_, content_.data()) : std::nullopt;
  }

  /// Runs the recipient's handler.
  void open() const { what_->open(*recipient_, content_.data()); }

private:
  template <class Value>
  static const Value& stored(const std::byte* content) noexcept {
    return *std::launder(reinterpret_cast<const Value*>(content));
  }

  template <class Actor, class Message>
  static void open_as(pinned_actor& actor, const std::byte* content) {
    auto& to = static_cast<Actor&>(actor);
    if constexpr (std::is_trivially_copyable_v<Message>) {
      to.home().note_arrival(stored<Message>(content));
      to.home().handle(to, stored<Message>(content));
    } else {
      const std::unique_ptr<Message> boxed{stored<Message*>(content)};
      to.home().note_arrival(*boxed);
      to.home().handle(to, std::move(*boxed));
    }
  }

  template <class Actor, class Message>
  static constexpr decltype(contents::packet) packet_reader() noexcept {
    if constexpr (requires(const Actor& actor, Message message) { actor.crossing_of(message); })
      return [](const pinned_actor& actor, const std::byte* content) -> std::optional<crossing> {
        static_assert(std::is_trivially_copyable_v<Message>, "any other is boxed");
        return static_cast<const Actor&>(actor).crossing_of(stored<Message>(content));
      };
    else
      return nullptr;
  }

  template <class Actor, class Message>
  static constexpr contents contents_of{&open_as<Actor, Message>, packet_reader<Actor, Message>(),
                                        typeid(Actor), typeid(Message)};

  pinned_actor* recipient_ = nullptr;
  const contents* what_ = nullptr;
  alignas(std::uint64_t) std::array<std::byte, 64> content_{};
};

} // namespace troupe::actors
