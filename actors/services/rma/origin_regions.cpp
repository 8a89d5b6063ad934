// An RMA origin's accesses. It tries mapped memory, then the driver, then messages. Atomics never
// go to a driver, so only processors ever do them.

#include <algorithm>

#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/origin.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {
namespace {

/// Either this end sees the revocation, or the owner sees the flag.
bool begin_write(mapping_guard& guard) noexcept {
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

} // namespace

using protocols::region_terms;
using protocols::rma_kind;

bool rma_origin::start_access(rma_operation& op) {
  const open_region* const usable = regions_.usable(op.region);
  if (usable == nullptr) [[unlikely]]
    return open_region_of(op);
  const open_region& region = *usable;
  // The caller has checked what the key says, which may have been changed.
  if (const auto why = protocols::check_access(region.bytes, region.terms, op.right(), op.offset,
                                               op.bytes)) [[unlikely]] {
    fail(known_, op, refused_access(*why, op.offset, region.bytes));
    return true;
  }
  if (region.mapped == nullptr || (op.handler != 0 && window_ <= 0)) [[unlikely]]
    return start_distant_access(op, region);
  return access_in_place(op, region.mapped.get() + op.offset);
}

void rma_origin::count_direct(const rma_operation& op) noexcept {
  protocols::count(op.what == action::get ? direct_meter_.received : direct_meter_.sent, op.bytes);
}

/// If the owner has ended the link, the access waits in the backlog until this node hears why.
bool rma_origin::access_in_place(rma_operation& op, std::byte* place) {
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
      op.tag = apply_atomic(op.what == action::fetch_add, place, op.operand, op.expected);
    }
    guard.is_writing.store(0, std::memory_order_release);
  }
  count_direct(op);
  if (op.handler != 0) [[unlikely]]
    send_signal(op, op.tag);
  known_.progress.note_quick_post();
  finish(known_, op);
  return true;
}

/// One that is revoked is asked for again, and refused, once it has been given back.
bool rma_origin::open_region_of(const rma_operation& op) {
  if (!regions_.holds(op.region))
    ask(op, {.kind = rma_kind::open, .region = op.region});
  return false;
}

bool rma_origin::start_distant_access(rma_operation& op, const open_region& region) {
  if (!has_room())
    return false;
  const bool puts = op.what == action::put;
  const rail_traits& can = rail_->joint->traits;
  if (region.key && op.where.form == nullptr && op.where.size != 0 &&
      (puts ? can.writes : can.reads) && (!op.has_extras || may_expose(known_, op))) {
    tell(rail_->by->actor,
         access_memory{
             to_.link, puts, *region.key, op.offset, {op.where.base, op.where.size}, track(op)});
  } else if (puts && op.where.size <= most_held_) {
    // The target takes one-sided operations in order, so the signal need not wait. The track may
    // free `op`.
    const bool signals = op.handler != 0;
    const protocols::rma_header signal{
        .kind = rma_kind::signal, .handler = recent_number_, .tag = op.tag, .bytes = op.where.size};
    frame_as(op, transport_.id, {.kind = rma_kind::put, .region = op.region, .offset = op.offset});
    spend(op.where.size);
    unflushed_ = true;
    tell(to_.small, post_framed{&op});
    if (signals)
      send(signal);
  } else {
    access_by_message(op, track(op));
  }
  return true;
}

void rma_origin::access_by_message(rma_operation& op, std::uint64_t id) {
  rma_kind kind = rma_kind::long_put;
  if (op.what == action::get)
    kind = op.where.size <= most_held_ ? rma_kind::get : rma_kind::long_get;
  else if (op.what != action::put)
    kind = op.what == action::fetch_add ? rma_kind::fetch_add : rma_kind::compare_swap;
  send({kind, 0, 0, id, op.region, op.offset, op.bytes, op.operand, op.expected});
  unflushed_ = unflushed_ || kind == rma_kind::long_put;
  if (kind == rma_kind::long_put || kind == rma_kind::long_get)
    move_payload(op, id);
}

void rma_origin::on(access_ended access) {
  const auto found = started_.find(access.id);
  if (found == started_.end())
    return;
  if (access.declined)
    return access_by_message(*found->second.op, access.id);
  count_direct(*found->second.op);
  conclude(access.id);
  advance();
}

bool rma_origin::start_flush(rma_operation& op) {
  if (!started_.empty() && has_unanswered_access()) [[unlikely]]
    return false;
  if (std::exchange(unfenced_, false))
    std::atomic_thread_fence(std::memory_order_seq_cst); // Later gets must not pass the puts.
  if (!unflushed_) [[likely]] {
    finish(known_, op);
    return true;
  }
  return start_distant_flush(op);
}

/// An earlier flush counts, since this one relies on it.
bool rma_origin::has_unanswered_access() const noexcept {
  return std::ranges::any_of(started_,
                             [](const auto& each) { return !each.second.op->is_message(); });
}

bool rma_origin::start_distant_flush(rma_operation& op) {
  if (rail_ == nullptr || !has_room()) {
    // It fails in the backlog if the peer is lost, and that need be said only once.
    unflushed_ = lost_ == nullptr;
    return false;
  }
  unflushed_ = false;
  send({.kind = rma_kind::flush, .id = track(op)});
  return true;
}

void rma_origin::take_opened(const protocols::rma_header& answer, std::span<const std::byte> held) {
  if (answer.operand == 0)
    return refuse_asker(errc::invalid_key);
  open_region region{answer.bytes, answer.operand};
  if (held.size() == sizeof(remote_key) && rail_ != nullptr)
    region.key = protocols::read_body<remote_key>(held);
  regions_.open(answer.region, region);
  if (!region.key)
    return;
  asking_ = true;
  tell(rail_->by->actor, map_memory{to_.link, (region.terms & region_terms::write) != 0,
                                    *region.key, answer.region, region.bytes});
}

void rma_origin::on(memory_mapped memory) {
  regions_.map(memory.region, std::move(memory.start));
  if (memory.guard != nullptr && lost_ == nullptr)
    guard_ = std::move(memory.guard);
  asking_ = false;
  asker_ = nullptr;
  advance();
}

void rma_origin::give_back(std::uint64_t secret) {
  send({.kind = rma_kind::give_back, .region = secret});
}

} // namespace troupe::actors
