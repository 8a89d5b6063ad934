// Each thread keeps the operations that it has freed, so that posting takes no lock and no memory.
#pragma once

#include <array>
#include <memory>
#include <utility>

#include <troupe/options.hpp>

#include "actors/runtime/operation.hpp"

namespace troupe::actors {
namespace pool {

/// Operations of one class. It is plain data, so that reaching it needs no check for construction.
struct free_list {
  protocols::queued* first;
  std::uint32_t room; ///< 0 when it is full, not yet opened, or closed.
};

/// The list of the classes that are not pooled, which never has room.
inline constexpr std::uint8_t no_list = 7;

[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::array<free_list, no_list + 1>
    mine{};

/// The next list that no class has, or `no_list`.
std::uint8_t claim_list() noexcept;

template <class Operation>
inline const std::uint8_t list_of = Operation::is_pooled ? claim_list() : no_list;
template <>
inline constexpr std::uint8_t list_of<operation> = 0;

inline void push(free_list& list, operation& op) noexcept {
  op.hook.next = list.first;
  list.first = &op;
  --list.room;
}

/// Whether this thread can make a plain operation of `group` without a call.
inline bool has_one_of(const std::shared_ptr<const detail::group_state>& group) noexcept {
  return mine[0].first != nullptr && operation_of(*mine[0].first).group == group;
}

/// Makes sure that `list` starts with an operation of `group`. Throws `errc::out_of_memory`.
[[gnu::noinline]] void prepare_first(free_list& list, operation* (*make)(),
                                     const std::shared_ptr<const detail::group_state>& group);

/// Gives a new thread short free lists. A thread that mostly frees other threads' operations would
/// fill long lists, and never use them.
void keep_few() noexcept;

[[gnu::noinline]] void release_slowly(operation& op) noexcept;

/// Frees `op` if it has no extras and no other holder, and its list has room. Returns whether it
/// has.
template <std::size_t List>
bool keep(operation& op) noexcept {
  // The only holder needs no atomic write, since nobody else could add a reference.
  if (std::atomic_ref{op.references}.load(std::memory_order_acquire) != 1 || op.has_extras ||
      mine[List].room == 0) [[unlikely]]
    return false;
  push(mine[List], op);
  return true;
}

/// As `keep`, for an operation of any class. Only a plain send or receive is freed.
inline bool keep_plain(operation& op) noexcept {
  return op.free_list == 0 && keep<0>(op);
}

template <std::size_t List>
void release_to(operation& op) noexcept {
  if (!keep<List>(op)) [[unlikely]]
    release_slowly(op);
}

inline constexpr auto releasers = []<std::size_t... Lists>(std::index_sequence<Lists...>) {
  return std::array{&release_to<Lists>...};
}

(std::make_index_sequence<no_list + 1>{});

} // namespace pool

/// What an operation starts as.
struct opening {
  operation::type kind = operation::type::service;
  int rank = any_source;
  tag_pattern tag = 0;
  std::span<const std::byte> memory = {};
  bool strict = false;
  bool detachable = true;
};

/// A fresh operation of `group`, with one reference. Only a `transfer` may have no group.
template <std::derived_from<operation> Operation = operation>
Operation& make_operation(const std::shared_ptr<const detail::group_state>& group,
                          const opening& with = {}) {
  const std::uint8_t index = pool::list_of<Operation>;
  pool::free_list& list = pool::mine[index];
  if (list.first == nullptr || operation_of(*list.first).group != group) [[unlikely]]
    pool::prepare_first(
        list, []() -> operation* { return new Operation; }, group);
  operation& op = operation_of(*list.first);
  list.first = op.hook.next;
  ++list.room;
  op.context = std::same_as<Operation, operation> || group != nullptr ? group->context : 0;
  op.tag = with.tag.bits & with.tag.mask;
  op.mask = with.tag.mask;
  op.kind = with.kind;
  op.free_list = index % 16U;
  if constexpr (!std::same_as<Operation, operation>)
    op.framed = operation::framing::message;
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
  return static_cast<Operation&>(op);
}

/// Undoes the latest `make_operation` of its class, whose operation has no extras or other holder.
template <class Operation>
void take_back(Operation& op) noexcept {
  if (pool::free_list& list = pool::mine[pool::list_of<Operation>]; list.room != 0) [[likely]]
    pool::push(list, op);
  else
    pool::release_slowly(op);
}

template <class Operation>
Operation* retain(Operation& op) noexcept {
  std::atomic_ref{op.references}.fetch_add(1, std::memory_order_relaxed);
  return &op;
}

/// The list is chosen by a jump, which is predicted. An address that depends on a load from `op`
/// would hold up the next post, which reads that list.
inline void release(operation& op) noexcept {
  if (op.free_list == 0) [[likely]]
    pool::release_to<0>(op);
  else
    pool::releasers[op.free_list](op);
}

} // namespace troupe::actors
