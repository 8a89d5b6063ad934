#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>
#include <utility>

namespace troupe::protocols {

/// A sender's window for one remote actor: what the actor has yet to read, and the messages held
/// back until it reads more. A message of any size may leave while the window is not full.
template <class Message>
class actor_window {
public:
  struct entry {
    Message message;
    const void* sender;
    std::uint64_t cost;
    bool counts; ///< False for links and the like, which keep their order but fill no window.
  };

  /// Whether a new message may leave at once. If not, it must be held.
  bool admit(std::uint64_t cost, bool counts, std::uint64_t size) noexcept {
    if (!held_.empty() || (counts && unread_ >= size))
      return false;
    unread_ += counts ? cost : 0;
    return true;
  }

  void hold(entry waiting) {
    held_cost_ += waiting.cost;
    held_.push_back(std::move(waiting));
  }

  void note_read(std::uint64_t cost) noexcept { unread_ -= std::min(cost, unread_); }

  /// The oldest message that is held, if it may leave through a window of `size`.
  std::optional<Message> next(std::uint64_t size) {
    if (held_.empty() || (held_.front().counts && unread_ >= size))
      return std::nullopt;
    return take(held_.begin());
  }

  /// Takes all of one sender's held messages, even if the window is full. An actor that awaits a
  /// response reads nothing else, so a response is never held, and these must leave ahead of it.
  std::list<Message> take_all_of(const void* sender) {
    std::list<Message> taken;
    for (auto each = held_.begin(); each != held_.end();)
      if (const auto current = each++; current->sender == sender)
        taken.push_back(take(current));
    return taken;
  }

  std::uint64_t held_cost() const noexcept { return held_cost_; }

private:
  Message take(typename std::list<entry>::iterator place) {
    held_cost_ -= place->cost;
    unread_ += place->counts ? place->cost : 0;
    Message taken = std::move(place->message);
    held_.erase(place);
    return taken;
  }

  std::uint64_t unread_ = 0; ///< What is in the actor's mailbox, or on the way there.
  std::list<entry> held_;
  std::uint64_t held_cost_ = 0;
};

/// The size of a window that lets everything leave.
inline constexpr std::uint64_t open_window = ~std::uint64_t{0};

} // namespace troupe::protocols
