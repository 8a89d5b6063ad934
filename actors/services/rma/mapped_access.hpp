#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include <troupe/driver.hpp>

#include "actors/services/rma/operation.hpp"
#include "protocols/copy.hpp"
#include "protocols/meter.hpp"

namespace troupe::actors {

/// Does accesses to the mapped memory of one peer, under the guard through which that peer revokes
/// the mappings. All of it is inline, since it is the fast path of an RMA origin.
class mapped_access {
public:
  void use_guard(std::shared_ptr<mapping_guard> guard) noexcept { guard_ = std::move(guard); }

  /// Returns false if the owner has revoked the mappings, and the access does not count.
  [[gnu::always_inline]] bool apply(rma_operation& op, std::byte* place) {
    using action = rma_operation::action;
    mapping_guard& guard = *guard_;
    if (op.what == action::get) {
      protocols::unpack({place, op.where.size}, op.where);
      // The owner may have put the memory to another use while this end was reading it.
      std::atomic_thread_fence(std::memory_order_acquire);
      if (guard.is_revoked.load(std::memory_order_relaxed) != 0) [[unlikely]]
        return false;
    } else {
      if (!begin_write(guard)) [[unlikely]]
        return false;
      if (op.what == action::put) {
        protocols::pack(op.where, place);
        unfenced_ = true;
      } else {
        op.tag =
            protocols::apply_atomic(op.what == action::fetch_add, place, op.operand, op.expected);
      }
      guard.is_writing.store(0, std::memory_order_release);
    }
    count(op);
    return true;
  }

  /// Keeps later gets from passing the earlier puts.
  void flush() noexcept {
    if (std::exchange(unfenced_, false))
      std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  /// Adds an access to the meter, which also has those that a driver has done.
  void count(const rma_operation& op) noexcept {
    protocols::count(op.what == rma_operation::action::get ? meter_.received : meter_.sent,
                     op.bytes);
  }
  const protocols::meter& meter() const noexcept { return meter_; }

private:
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
