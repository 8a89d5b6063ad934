// Each thread keeps the operations that it has freed, so that posting takes no lock and no memory.
#pragma once

#include <memory>

#include "actors/operation.hpp"

namespace troupe::actors {

namespace pool {

/// Plain data, so that reaching it needs no check for construction.
struct shelf {
  protocols::queued* first;
  std::uint32_t room; ///< 0 when it is full, not yet opened, or closed.
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local shelf mine{};

/// Opens this thread's shelf if it is new. Returns whether it has room.
bool make_room() noexcept;

} // namespace pool

/// A fresh operation of `group`, with one reference.
inline operation& make_operation(const std::shared_ptr<const detail::group_state>& group,
                                 operation::type kind, int rank, std::uint64_t tag) {
  operation* op = nullptr;
  if (pool::mine.first != nullptr) [[likely]] {
    op = &operation_of(*pool::mine.first);
    pool::mine.first = op->hook.next;
    ++pool::mine.room;
  } else {
    op = new operation;
  }
  if (op->group != group) [[unlikely]]
    op->group = group;
  op->context = group->context;
  op->tag = tag;
  op->mask = protocols::whole_tag;
  op->kind = kind;
  op->stage = operation::phase::posted;
  op->follow_ups = 0;
  op->done.store(false, std::memory_order_relaxed);
  op->references.store(1, std::memory_order_relaxed);
  op->where.base = nullptr;
  op->where.size = 0;
  op->bytes = 0;
  op->priority = 0;
  op->rank = rank;
  op->strict = false;
  op->told = operation::news::none;
  op->detachable = true;
  return *op;
}

inline operation_ref retain(operation& op) noexcept {
  op.references.fetch_add(1, std::memory_order_relaxed);
  return &op;
}

inline void release(operation& op) noexcept {
  // The only holder needs no atomic write, since nobody else could add a reference.
  if (op.references.load(std::memory_order_acquire) != 1 &&
      op.references.fetch_sub(1, std::memory_order_acq_rel) != 1) [[unlikely]]
    return;
  if (op.where.form != nullptr) [[unlikely]]
    op.where.form.reset();
  if (op.has_extras) [[unlikely]] {
    op.has_extras = false;
    op.more = {};
  }
  if (pool::mine.room == 0 && !pool::make_room()) [[unlikely]] {
    delete &op;
    return;
  }
  op.hook.next = pool::mine.first;
  pool::mine.first = &op;
  --pool::mine.room;
}

} // namespace troupe::actors
