#pragma once

#include <cstring>
#include <span>

#include <troupe/driver.hpp>

#include "protocols/credit.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// Reads the short eager messages at the front of a poll's events, while they are of one track and
/// within its credit.
class eager_run {
public:
  struct message {
    std::uint64_t tag;
    std::span<const std::byte> payload;
  };

  /// Whether an event may start a run.
  static bool starts_with(const driver_event& event) noexcept {
    return event.what == driver_event::type::received && event.track.kind() == track_kind::small &&
           event.packet.size() >= sizeof(std::uint64_t) &&
           short_eager::covers(word_at(event.packet.data()));
  }

  /// The first of `events` must be such a one.
  eager_run(std::span<driver_event> events, std::uint64_t credit) noexcept
      : event_{events.data()}, end_{event_ + events.size()}, credit_{credit} {}

  /// Passes messages to `take` until it returns false, and removes those that it has taken.
  template <class Take>
  [[gnu::always_inline]] void offer(Take take) noexcept {
    const std::size_t track = event_->track.index();
    do {
      std::span<const std::byte>& packet = event_->packet;
      if (packet.size() < sizeof(std::uint64_t)) [[unlikely]]
        return;
      const std::uint64_t word = word_at(packet.data());
      const std::size_t bytes = short_eager::bytes_in(word);
      const std::size_t whole = sizeof word + padded(bytes);
      if (!short_eager::covers(word) || whole > packet.size() || credit_cost(bytes) > credit_ ||
          !take(message{short_eager::tag_in(word), {packet.data() + sizeof word, bytes}}))
          [[unlikely]]
        return;
      credit_ -= credit_cost(bytes);
      ++messages_;
      if (whole != packet.size()) [[unlikely]]
        packet = packet.subspan(whole);
      else
        ++event_;
    } while (event_ != end_ && event_->what == driver_event::type::received &&
             event_->track.index() == track);
  }

  std::span<driver_event> rest() const noexcept { return {event_, end_}; }
  std::uint64_t messages() const noexcept { return messages_; }
  std::uint64_t credit() const noexcept { return credit_; }

private:
  static std::uint64_t word_at(const std::byte* start) noexcept {
    std::uint64_t word = 0;
    std::memcpy(&word, start, sizeof word);
    return word;
  }

  driver_event* event_;
  driver_event* end_;
  std::uint64_t credit_;
  std::uint64_t messages_ = 0;
};

} // namespace troupe::protocols
