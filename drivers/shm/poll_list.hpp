#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "drivers/shm/link.hpp"

namespace troupe::drivers {

/// The links that a driver looks at in each poll: a few that have lately had packets, and those
/// that have work in hand. The senders of all others flag their packets in the `ready_set`, so a
/// poll costs the same however many links there are.
class poll_list {
public:
  explicit poll_list(ready_set& ready) noexcept : ready_{ready} {}

  /// Throws `std::runtime_error` if every slot is taken.
  std::uint32_t reserve_slot();
  void free_slot(std::uint32_t slot) noexcept;

  /// The link has that slot from now on.
  void add(std::uint32_t slot, shm_link& link);

  /// The link has work in hand.
  void list(std::uint32_t slot) noexcept;

  std::size_t poll(std::span<driver_event> events) noexcept {
    if (ready_.any()) [[unlikely]]
      take_flags();
    if (++polls_ % polls_per_review == 0) [[unlikely]]
      review();
    event_batch batch{events};
    for (auto each = listed_.begin(); each != listed_.end(); ++each) {
      if (!each->link->has_work()) {
        each->link->use_idle_time();
        has_cold_ = has_cold_ || each->is == heat::cold;
      } else if (batch.room() < shm_link::turn_events) [[unlikely]] {
        std::rotate(listed_.begin(), each, listed_.end());
        break;
      } else if (each->link->poll(batch) && each->is != heat::hot) [[unlikely]] {
        heat_up(*each);
      }
    }
    if (has_cold_) [[unlikely]]
      drop_idle();
    return batch.size();
  }

  bool has_work() noexcept {
    return ready_.any() ||
           std::ranges::any_of(listed_, [](entry each) { return each.link->has_work(); });
  }

private:
  static constexpr std::uint32_t polls_per_review = 4096;
  static constexpr std::size_t most_polled = 8;

  /// A link that has no packet between two reviews goes down a step.
  enum class heat : std::uint8_t {
    hot,
    warm,
    cooling, ///< Its sender has been told to flag packets, but may have missed that just once.
    cold,
  };

  struct entry {
    shm_link* link;
    std::uint32_t slot;
    heat is;
  };

  struct slot_state {
    shm_link* link = nullptr;
    bool is_listed = false;
  };

  [[gnu::noinline]] void take_flags() noexcept;
  [[gnu::noinline]] void review() noexcept;
  [[gnu::noinline]] void heat_up(entry& busy) noexcept;
  [[gnu::noinline]] void drop_idle() noexcept;

  ready_set& ready_;
  std::vector<entry> listed_;
  std::uint32_t polls_ = 0;
  bool has_cold_ = false;
  std::size_t polled_ = 0; ///< The entries that are not cold.
  std::chrono::steady_clock::time_point reviewed_at_;
  std::vector<slot_state> slots_;
  std::vector<std::uint32_t> free_slots_;
};

} // namespace troupe::drivers
