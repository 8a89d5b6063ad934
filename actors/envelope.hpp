#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace troupe::actors {

class pinned_actor;

/// A typed message that has to wait, with its recipient. It must be opened exactly once.
///
/// It is the one message type that CAF sees, so engine messages need no type ids and no copying.
class envelope {
public:
  envelope() noexcept = default;

  template <class Actor, class Message>
  envelope(Actor& to, Message message) : recipient_{&to} {
    if constexpr (std::is_trivially_copyable_v<Message>) {
      static_assert(sizeof(Message) <= sizeof content_, "this message would need an allocation");
      new (content_.data()) Message{message};
      open_ = [](pinned_actor& actor, const std::byte* content) {
        static_cast<Actor&>(actor).on(*std::launder(reinterpret_cast<const Message*>(content)));
      };
    } else {
      new (content_.data()) Message* {new Message{std::move(message)}};
      open_ = [](pinned_actor& actor, const std::byte* content) {
        const std::unique_ptr<Message> boxed{
            *std::launder(reinterpret_cast<Message* const*>(content))};
        static_cast<Actor&>(actor).on(std::move(*boxed));
      };
    }
  }

  pinned_actor& recipient() const noexcept { return *recipient_; }

  /// Runs the recipient's handler.
  void open() const { open_(*recipient_, content_.data()); }

private:
  pinned_actor* recipient_ = nullptr;
  void (*open_)(pinned_actor&, const std::byte*) = nullptr;
  alignas(std::uint64_t) std::array<std::byte, 64> content_{};
};

} // namespace troupe::actors
