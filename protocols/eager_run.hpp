#pragma once

#include <span>

#include <troupe/driver.hpp>

#include "protocols/credit.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// Reads the short eager messages at the front of a poll's events, while they are of one track and
/// within its credit.
class eager_run {
public:
  using message = short_eager::message;

  /// Whether an event may start a run.
  static bool starts_with(const driver_event& event) noexcept {
    message first{};
    return event.what == driver_event::type::received && event.track.kind() == track_kind::small &&
           short_eager::read(event.packet, first);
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
      message next{};
      if (!short_eager::read(packet, next) || credit_cost(next.payload.size()) > credit_ ||
          !take(next)) [[unlikely]]
        return;
      credit_ -= credit_cost(next.payload.size());
      ++messages_;
      if (next.wire_bytes() != packet.size()) [[unlikely]]
        packet = packet.subspan(next.wire_bytes());
      else
        ++event_;
    } while (event_ != end_ && event_->what == driver_event::type::received &&
             event_->track.index() == track);
  }

  std::span<driver_event> rest() const noexcept { return {event_, end_}; }
  std::uint64_t messages() const noexcept { return messages_; }
  std::uint64_t credit() const noexcept { return credit_; }

private:
  driver_event* event_;
  driver_event* end_;
  std::uint64_t credit_;
  std::uint64_t messages_ = 0;
};

} // namespace troupe::protocols
