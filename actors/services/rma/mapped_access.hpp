#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <utility>

#include <troupe/driver.hpp>
#include <troupe/region.hpp>

#include "actors/services/rma/atomics.hpp"
#include "actors/services/rma/operation.hpp"
#include "protocols/copy.hpp"
#include "protocols/meter.hpp"

namespace troupe::actors {

// What an origin does at once or not at all. None of them has a signal or a deadline.

struct bare_flush {
  static constexpr bool makes_no_work = true;
};

/// A put, or a get, which fills `data`.
template <rma_operation::action What>
struct bare_copy {
  static constexpr bool makes_no_work = true;
  static constexpr rma_operation::action what = What;

  std::uint64_t region;
  std::uint64_t offset;
  std::span<const std::byte> data;

  std::uint64_t bytes() const noexcept { return data.size(); }
};

/// It leaves in `*found` what its word held.
struct bare_atomic {
  static constexpr bool makes_no_work = true;

  rma_operation::action what;
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
  std::uint64_t* found = nullptr;
  std::uint64_t word_bytes = sizeof *found;

  std::uint64_t bytes() const noexcept { return word_bytes; }
};

struct bare_update {
  static constexpr bool makes_no_work = true;

  std::uint64_t region;
  detail::region_update change;
};

/// Does accesses to the mapped memory of one peer, under the guard through which that peer revokes
/// the mappings. All of it is inline, since it is the fast path of an RMA origin.
class mapped_access {
public:
  void use_guard(std::shared_ptr<mapping_guard> guard) noexcept { guard_ = std::move(guard); }

  // These return false if the owner has revoked the mappings, and the access does not count.

  template <rma_operation::action What>
  [[gnu::always_inline]] bool apply(const bare_copy<What>& access, std::byte* place) noexcept {
    auto* const near = const_cast<std::byte*>(access.data.data());
    return guarded(What, access.bytes(), [&] {
      constexpr bool gets = What == rma_operation::action::get;
      // `copy_bytes` is tuned for packets, whose lines the other core always holds.
      if (access.bytes() <= 16)
        protocols::copy_tiny(gets ? near : place, gets ? place : near, access.bytes());
      else
        std::memmove(gets ? near : place, gets ? place : near, access.bytes());
    });
  }

  [[gnu::always_inline]] bool apply(const bare_atomic& access, std::byte* place) noexcept {
    return guarded(access.what, access.bytes(), [&] {
      *access.found = apply_atomic(access.what == rma_operation::action::fetch_add, place,
                                   access.word_bytes, access.operand, access.expected);
    });
  }

  bool apply(rma_operation& op, std::byte* place) {
    using action = rma_operation::action;
    if (op.what != action::get && op.what != action::put)
      return apply(bare_atomic{op.what, 0, 0, op.operand, op.expected, &op.tag, op.bytes}, place);
    return guarded(op.what, op.bytes, [&] {
      op.what == action::get ? protocols::unpack({place, op.where.size}, op.where)
                             : protocols::pack(op.where, place);
    });
  }

  [[gnu::always_inline]] bool apply(const detail::region_update& change,
                                    std::span<std::byte> memory) noexcept {
    return guarded(rma_operation::action::put, 0,
                   [&] { meter_.sent.bytes += change.call(change.function, memory); });
  }

  /// Keeps later gets from passing the earlier puts.
  void flush() noexcept {
    if (std::exchange(unfenced_, false))
      std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  /// Adds an access to the meter, which also has those that a driver has done.
  void count(rma_operation::action what, std::uint64_t bytes) noexcept {
    protocols::count(what == rma_operation::action::get ? meter_.received : meter_.sent, bytes);
  }
  const protocols::meter& meter() const noexcept { return meter_; }

private:
  template <class Work>
  [[gnu::always_inline]] bool guarded(rma_operation::action what, std::uint64_t bytes, Work work) {
    mapping_guard& guard = *guard_;
    if (what == rma_operation::action::get) {
      work();
      // The owner may have put the memory to another use while this end was reading it.
      std::atomic_thread_fence(std::memory_order_acquire);
      if (guard.is_revoked.load(std::memory_order_relaxed) != 0) [[unlikely]]
        return false;
    } else {
      if (!begin_write(guard)) [[unlikely]]
        return false;
      work();
      unfenced_ = unfenced_ || what == rma_operation::action::put;
      guard.is_writing.store(0, std::memory_order_release);
    }
    count(what, bytes);
    return true;
  }

  /// Either the writer sees `is_revoked`, or the owner sees `is_writing`.
  static bool begin_write(mapping_guard& guard) noexcept {
    guard.is_writing.store(1, std::memory_order_relaxed);
    if (guard.is_fenced_by_owner.load(std::memory_order_relaxed) != 0) [[likely]]
      std::atomic_signal_fence(std::memory_order_seq_cst);
    else
      std::atomic_thread_fence(std::memory_order_seq_cst);
    if (guard.is_revoked.load(std::memory_order_acquire) == 0) [[likely]]
      return true;
    guard.is_writing.store(0, std::memory_order_release);
    return false;
  }

  std::shared_ptr<mapping_guard> guard_ = std::make_shared<mapping_guard>();
  protocols::meter meter_;
  bool unfenced_ = false; ///< A put has been done since the last flush.
};

} // namespace troupe::actors
