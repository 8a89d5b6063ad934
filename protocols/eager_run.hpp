#pragma once

#include <span>
#include <utility>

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

  /// `starts_with` must hold for the first of `events`.
  eager_run(std::span<driver_event> events, std::uint64_t credit) noexcept
      : event_{events.data()}, end_{event_ + events.size()}, credit_{credit},
        track_{static_cast<std::uint32_t>(event_->track.index())} {}

  /// Passes messages to `take` until it returns false, and removes those that it has taken.
  template <class Take>
  [[gnu::always_inline]] void offer(Take take) noexcept {
    while (goes_on(event_, end_, track_)) {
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
    }
  }

  /// As `offer`, for as long as each packet is one tiny message, which needs less counting.
  template <class Take>
  [[gnu::always_inline]] void offer_tiny(Take take) noexcept {
    if (credit_ < rest().size() * credit_cost(short_eager::most_tiny_bytes)) [[unlikely]]
      return;
    // Copies stay in registers, whereas each payload written might alias the members.
    driver_event* event = event_;
    std::uint64_t bytes = 0;
    for (message next{};
         goes_on(event, end_, track_) && short_eager::read_tiny(event->packet, next) && take(next);
         ++event)
      bytes += next.payload.size();
    const auto taken = static_cast<std::uint64_t>(event - std::exchange(event_, event));
    messages_ += taken;
    credit_ -= bytes + taken * credit_cost(0);
  }

  std::span<driver_event> rest() const noexcept { return {event_, end_}; }
  std::uint64_t messages() const noexcept { return messages_; }
  std::uint64_t credit() const noexcept { return credit_; }

private:
  static bool goes_on(const driver_event* event, const driver_event* end,
                      std::uint32_t track) noexcept {
    return event != end && event->what == driver_event::type::received &&
           event->track.index() == track;
  }

  driver_event* event_;
  driver_event* end_;
  std::uint64_t credit_;
  std::uint32_t track_;
  std::uint64_t messages_ = 0;
};

} // namespace troupe::protocols
