#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "actors/services/stream/messages.hpp"
#include "drivers/biased_lock.hpp"
#include "drivers/prefetch.hpp"
#include "protocols/copy.hpp"

namespace troupe::detail {

/// What the handles of one stream share, on the callers' side of the lane: the blocks that they are
/// filling with records, and whether they may still write.
class record_buffer : public std::enable_shared_from_this<record_buffer> {
public:
  record_buffer(std::shared_ptr<engine> owner, std::shared_ptr<const actors::stream_plan> plan,
                std::chrono::nanoseconds record_age);
  record_buffer(const record_buffer&) = delete;
  record_buffer& operator=(const record_buffer&) = delete;

  const actors::stream_plan& plan() const noexcept { return *plan_; }
  engine& owner() const noexcept { return *owner_; }

  /// An operation of this stream, for `post` or `attempt`.
  actors::stream_operation& make_call(actors::stream_operation::action what,
                                      deadline limit = {}) const;
  static operation& post(operation& op) noexcept;

  /// Runs `pending` unless it would have to wait, and returns whether it has run. Throws its error.
  bool attempt(request& pending) const;

  /// Returns false if no buffer is free and `waits` is false.
  bool append(std::span<const std::byte> record, std::uint64_t key, bool waits) {
    const auto add = [&] {
      partial_block& target = block_for(key);
      const bool fits = record.size() <= target.room;
      if (fits) [[likely]]
        target.add(record);
      return fits;
    };
    // These sizes need no call of memcpy.
    if (record.size() < 8 || record.size() > 16)
      return append_slowly(record, key, waits);
    return lock_.under_lease(add, [&](bool is_done, drivers::biased_lock::lease* entered) {
      return is_done ? step_out(entered) : retry(record, key, waits, entered);
    });
  }

  void commit(draft& filled, std::size_t bytes, std::uint64_t key);

  /// Sends the part-filled blocks, so that what follows cannot overtake them.
  void seal();

  /// Seals, and refuses all further records and commits. Returns false if it was closed already.
  bool close();

  /// Closes and flushes without waiting, for when no caller can close the stream any more.
  void abandon();

  void stop_reading(bool is_orderly);
  bool has_stopped() const noexcept { return has_stopped_; }

private:
  using clock = std::chrono::steady_clock;

  /// A reserved block that is being filled with records.
  struct partial_block {
    std::byte* next = nullptr;
    std::size_t room = 0;
    draft reserved = {};
    std::uint64_t key = 0;
    clock::time_point begun = {};

    bool is_open() const noexcept { return next != nullptr; }

    void add(std::span<const std::byte> record) noexcept {
      std::byte* const at = std::exchange(next, next + record.size());
      room -= record.size();
      protocols::copy_bytes(at, record.data(), record.size());
      // The buffer's cache lines are still with the reader of its previous block.
      if (constexpr std::size_t ahead = 2048; room > ahead)
        drivers::prefetch_to_write(at[ahead]);
    }
  };

  /// Holds `lock_` while it lives.
  class guard;

  partial_block& block_for(std::uint64_t key) noexcept {
    return is_keyed_ ? blocks_[key % blocks_.size()] : blocks_.front();
  }

  void wait_for_lock() noexcept;

  /// If the timer has run out meanwhile, this first sends the blocks that are due.
  void unlock() noexcept {
    while (!lock_.try_unlock())
      [[unlikely]] seal_aged();
  }

  [[gnu::noinline]] bool append_slowly(std::span<const std::byte> record, std::uint64_t key,
                                       bool waits);
  [[gnu::noinline]] bool step_out(drivers::biased_lock::lease* entered) noexcept;
  [[gnu::noinline]] bool retry(std::span<const std::byte> record, std::uint64_t key, bool waits,
                               drivers::biased_lock::lease* entered);
  draft reserve_block(std::uint64_t key, bool waits) const;
  void require_open(std::string_view call) const;
  void send(draft& filled, std::size_t bytes, std::uint64_t key);
  void seal(partial_block& filled);
  void make_room();
  void start_timer(clock::time_point begun);
  [[gnu::noinline]] void seal_aged() noexcept;

  drivers::biased_lock lock_; ///< Guards this block of fields. Flagged when the timer has run out.
  std::vector<partial_block> blocks_; ///< One for each output if keyed.
  bool is_keyed_;
  std::size_t open_blocks_ = 0;
  std::size_t reserving_ = 0; ///< Threads that wait for a buffer to append to.
  bool has_timer_ = false;
  bool is_closed_ = false;

  std::shared_ptr<engine> owner_;
  std::shared_ptr<const group_state> world_;
  std::shared_ptr<const actors::stream_plan> plan_;
  handler_name name_;
  std::chrono::nanoseconds record_age_;
  std::atomic<bool> has_stopped_ = false;
};

} // namespace troupe::detail
