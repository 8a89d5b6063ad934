// The shared segment's slow paths: finding room, and finding ranks that disagree.

#include "drivers/collective/shared_segment.hpp"

#include <fmt/format.h>

#include "collectives/signature.hpp"

namespace troupe::drivers {
namespace {

/// As much of it as the shared segment shows.
protocols::signature signature_in(std::uint64_t label, std::uint64_t bytes, std::uint64_t stamp) {
  return {.kind = static_cast<collective_kind>(label >> 8 & 0xff),
          .type = static_cast<std::uint8_t>(stamp),
          .root = static_cast<std::int32_t>(label & 0xff),
          .bytes = bytes};
}

} // namespace

int shared_segment::find_floor(std::uint64_t now) noexcept {
  std::int64_t most = 0;
  int last = rank_;
  for (int rank = 0; rank < size_; ++rank) {
    const auto behind =
        static_cast<std::int64_t>(now - all_[rank].progress.load(std::memory_order_acquire));
    if (rank != rank_ && behind > most) {
      most = behind;
      last = rank;
    }
  }
  floor_ = now - static_cast<std::uint64_t>(most);
  // They are in the order of their positions.
  auto* unread = unchecked_writes_.begin();
  for (; unread != unchecked_writes_.end() &&
         cell_uses_[first_cell_of(*unread)] - floor_ >= now - floor_;
       ++unread)
    check_write(*unread);
  unchecked_writes_.erase(unchecked_writes_.begin(), unread);
  return last;
}

std::string shared_segment::difference_from(int rank, std::uint64_t label, std::uint64_t bytes,
                                            std::uint64_t stamp) const {
  const cell& theirs = all_[rank].short_steps[first_cell_of(label)];
  const std::uint64_t their_stamp = theirs.stamp.load(std::memory_order_acquire);
  std::uint64_t their_label = theirs.label.load(std::memory_order_relaxed);
  std::uint64_t their_bytes = theirs.bytes.load(std::memory_order_relaxed);
  const bool is_in_cell = turn_of(their_label) == turn_of(label);
  if (!is_in_cell) {
    their_label = all_[rank].latest_waitall.load(std::memory_order_relaxed);
    their_bytes = 0;
  }
  if (turn_of(their_label) != turn_of(label))
    return {};
  const auto mine = signature_in(label, bytes, stamp);
  const auto other = signature_in(their_label, their_bytes, is_in_cell ? their_stamp : 0);
  return mine.agrees_with(other) ? "" : collectives::difference(rank_, mine, rank, other);
}

std::string shared_segment::difference_from(int rank, const collective_request& call) const {
  std::string found = difference_from(rank, label_of(call), call.bytes, call.fingerprint);
  const cell& theirs = all_[rank].short_steps[call.sequence % cells];
  // A stamp is the fingerprint plus the number of a step, above the byte of the type.
  const std::uint64_t step = ((theirs.stamp >> 8) - (call.fingerprint >> 8)) << 8 >> 8;
  if (found.empty() && theirs.label == label_of(call) && step >= max_steps)
    return fmt::format("ranks {} and {} disagree on the {}", rank_, rank,
                       collectives::has_counts(call.kind) ? "counts" : "operator");
  return found;
}

void shared_segment::check_write(std::uint64_t label) noexcept {
  const std::size_t index = first_cell_of(label);
  const cell& mine = mine_->short_steps[index];
  for (int rank = 0; rank < size_ && complaint_.empty(); ++rank)
    // Most cells are of other calls, and one that its rank is writing just now is not yet whole.
    if (const std::uint64_t theirs =
            rank != rank_ ? all_[rank].short_steps[index].label.load(std::memory_order_relaxed)
                          : label;
        theirs != label && turn_of(theirs) == turn_of(label))
      complaint_ = difference_from(rank, label, mine.bytes, mine.stamp);
}

std::string shared_segment::audit() noexcept {
  for (const std::uint64_t label : unchecked_writes_)
    check_write(label);
  unchecked_writes_.clear();
  if (std::exchange(has_unchecked_waitall_, false))
    for (int rank = 0; rank < size_ && complaint_.empty(); ++rank)
      complaint_ = difference_from(rank, mine_->latest_waitall, 0, 0);
  return complaint_.empty() ? "" : "in an earlier call, " + std::exchange(complaint_, {});
}

} // namespace troupe::drivers
