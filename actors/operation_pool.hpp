// Each thread keeps the operations that it has freed, so that posting takes no lock and no memory.
#pragma once

#include <memory>

#include <troupe/options.hpp>

#include "actors/operation.hpp"

namespace troupe::actors {

namespace pool {

/// Plain data, so that reaching it needs no check for construction.
struct shelf {
  protocols::queued* first;
  std::uint32_t room; ///< 0 when it is full, not yet opened, or closed.
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local shelf mine{};

inline void shelve(operation& op) noexcept {
  op.hook.next = mine.first;
  mine.first = &op;
  --mine.room;
}

/// Makes sure that the shelf starts with an operation of `group`.
[[gnu::noinline]] void prepare_first(const std::shared_ptr<const detail::group_state>& group);

/// Gives a new thread a short shelf. One that mostly frees what others have made would fill a long
/// one, and never use it.
void keep_few() noexcept;

[[gnu::noinline]] void release_slowly(operation& op) noexcept;

} // namespace pool

/// What an operation starts as.
struct opening {
  operation::type kind;
  int rank = any_source;
  tag_pattern tag = 0;
  std::span<const std::byte> memory = {};
  bool strict = false;
  bool detachable = true;
};

/// A fresh operation of `group`, with one reference.
inline operation& make_operation(const std::shared_ptr<const detail::group_state>& group,
                                 const opening& with) {
  if (pool::mine.first == nullptr || operation_of(*pool::mine.first).group != group) [[unlikely]]
    pool::prepare_first(group);
  operation& op = operation_of(*pool::mine.first);
  pool::mine.first = op.hook.next;
  ++pool::mine.room;
  op.context = group->context;
  op.tag = with.tag.bits & with.tag.mask;
  op.mask = with.tag.mask;
  op.kind = with.kind;
  op.stage = operation::phase::posted;
  op.follow_ups = 0;
  op.done = false;
  op.references = 1;
  op.where.base = const_cast<std::byte*>(with.memory.data());
  op.where.size = with.memory.size();
  op.bytes = with.kind == operation::type::receive ? 0 : with.memory.size();
  op.rank = with.rank;
  op.strict = with.strict;
  op.has_extras = false;
  op.detachable = with.detachable;
  op.told = operation::news::none;
  return op;
}

inline operation_ref retain(operation& op) noexcept {
  std::atomic_ref{op.references}.fetch_add(1, std::memory_order_relaxed);
  return &op;
}

inline void release(operation& op) noexcept {
  // The only holder needs no atomic write, since nobody else could add a reference.
  if (std::atomic_ref{op.references}.load(std::memory_order_acquire) == 1 && !op.has_extras &&
      pool::mine.room != 0) [[likely]]
    pool::shelve(op);
  else
    pool::release_slowly(op);
}

} // namespace troupe::actors
