#include "drivers/shm/poll_list.hpp"

#include <stdexcept>

#include <fmt/format.h>

namespace troupe::drivers {

std::uint32_t poll_list::reserve_slot() {
  if (free_slots_.empty()) {
    if (slots_.size() == ready_set::slots)
      throw std::runtime_error{
          fmt::format("it has {} peers on this host, which is the limit", ready_set::slots)};
    slots_.emplace_back();
    // So that the calls which cannot fail never allocate.
    listed_.reserve(slots_.capacity());
    free_slots_.reserve(slots_.capacity());
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void poll_list::free_slot(std::uint32_t slot) noexcept {
  if (const auto found = std::ranges::find(listed_, slot, &entry::slot); found != listed_.end()) {
    polled_ -= found->is != heat::cold ? 1U : 0U;
    listed_.erase(found);
  }
  slots_[slot] = {};
  free_slots_.push_back(slot);
}

/// Its peer may have sent already, and that flag is gone.
void poll_list::add(std::uint32_t slot, shm_link& link) {
  slots_[slot].link = &link;
  list(slot);
}

void poll_list::list(std::uint32_t slot) noexcept {
  if (!std::exchange(slots_[slot].is_listed, true))
    listed_.push_back({slots_[slot].link, slot, heat::cold});
}

void poll_list::take_flags() noexcept {
  ready_.take_all([this](std::uint32_t slot) {
    if (slot < slots_.size() && slots_[slot].link != nullptr)
      list(slot);
  });
}

void poll_list::heat_up(entry& busy) noexcept {
  if (busy.is == heat::cold && polled_ == most_polled)
    return;
  polled_ += busy.is == heat::cold ? 1U : 0U;
  if (std::exchange(busy.is, heat::hot) != heat::warm)
    busy.link->set_polled(true);
}

void poll_list::review() noexcept {
  // By then a packet whose sender has not flagged it is long visible.
  constexpr std::chrono::milliseconds period{1};
  // The only link of a driver costs no more than the flags do.
  if (slots_.size() - free_slots_.size() <= 1)
    return;
  const auto now = std::chrono::steady_clock::now();
  if (now - reviewed_at_ < period)
    return;
  reviewed_at_ = now;
  for (entry& each : listed_) {
    if (each.is == heat::hot) {
      each.is = heat::warm;
    } else if (each.is == heat::warm) {
      each.is = heat::cooling;
      each.link->set_polled(false);
    } else if (std::exchange(each.is, heat::cold) == heat::cooling) {
      --polled_;
    }
  }
}

void poll_list::drop_idle() noexcept {
  has_cold_ = false;
  std::erase_if(listed_, [this](entry each) {
    const bool stays = each.is != heat::cold || each.link->waiting() || each.link->has_work();
    slots_[each.slot].is_listed = stays;
    return !stays;
  });
}

} // namespace troupe::drivers
