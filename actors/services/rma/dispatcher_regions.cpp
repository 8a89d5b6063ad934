// The dispatcher's regions: who holds each, and the accesses that come as messages.

#include <algorithm>

#include "actors/runtime/packet_stock.hpp"
#include "actors/services/rma/dispatcher.hpp"
#include "actors/services/rma/operation.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/copy.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

using protocols::errand_kind;
using protocols::region_terms;

void dispatcher::on(start_operation region) {
  const rma_operation& op = rma_of(*region.op);
  regions_.emplace(op.region, exposed_region{region.op, op.terms});
}
void dispatcher::on(borrow_memory request) {
  memory_lent answer{request.loan};
  if (const auto found = regions_.find(request.loan.secret);
      found != regions_.end() && !found->second.released) {
    const std::uint64_t right =
        request.loan.side == copy_side::to ? region_terms::write : region_terms::read;
    ++found->second.loans;
    answer.where = found->second.op->where;
    answer.is_permitted = (found->second.terms >> region_terms::copy_shift & right) != 0;
  }
  request.borrower.send(std::move(answer));
}

void dispatcher::on(return_memory memory) {
  --regions_.at(memory.loan.secret).loans;
  finish_if_unheld(memory.loan.secret);
}

void dispatcher::open(source& from, std::uint64_t secret) {
  const auto found = regions_.find(secret);
  if (found == regions_.end() || from.rail == nullptr ||
      (found->second.terms & (region_terms::read | region_terms::write)) == 0)
    return answer(from, {.kind = errand_kind::opened, .region = secret});
  from.busy = true;
  tell(from.rail->by->actor,
       open_memory{from.link, secret, layout{found->second.op->where},
                   (found->second.terms & region_terms::write) != 0, from.rail->to->services});
}

void dispatcher::on(memory_opened memory) {
  source& from = source_of(memory.link);
  from.busy = false;
  const auto found = regions_.find(memory.region);
  if (found != regions_.end() && !found->second.released && !from.leaving && from.rail != nullptr &&
      found->second.holders.emplace(from.link, memory.key).second) {
    from.regions.insert(memory.region);
    answer(from,
           {.kind = errand_kind::opened,
            .region = memory.region,
            .bytes = found->second.op->where.size,
            .operand = found->second.terms},
           memory.key ? detail::copy_of(std::as_bytes(std::span{memory.key->words})) : buffer{});
  } else {
    if (memory.key && from.rail != nullptr)
      tell(from.rail->by->actor, close_memory{from.link, *memory.key});
    answer(from, {.kind = errand_kind::opened, .region = memory.region});
  }
  advance(from.link);
}

/// An origin checks each access, so one that is wrong here breaks the protocol.
void dispatcher::access(source& from, const protocols::errand& what,
                        std::span<const std::byte> held) {
  const bool is_atomic =
      what.kind == errand_kind::fetch_add || what.kind == errand_kind::compare_swap;
  const bool puts = what.kind == errand_kind::put || what.kind == errand_kind::long_put;
  const std::uint64_t bytes = what.kind == errand_kind::put ? held.size() : what.bytes;
  const std::uint64_t plain_right = puts ? region_terms::write : region_terms::read;
  const auto found = regions_.find(what.region);
  if (found == regions_.end() || !found->second.holders.contains(from.link) ||
      protocols::check_access(found->second.op->where.size, found->second.terms,
                              is_atomic ? region_terms::atomic : plain_right, what.offset, bytes) ||
      (is_atomic && bytes != sizeof(std::uint64_t)))
    return complain(from, "an access came that its region does not allow");
  detail::placement part = detail::part_of(found->second.op->where, what.offset, bytes);
  if (what.kind == errand_kind::put) {
    protocols::unpack(held, part);
    if (const auto* const behind = detail::backing_of(part);
        behind != nullptr && behind->failure != nullptr)
      from.spoilt = errc::gpu_failed;
  } else if (puts) {
    receive(from, what, std::move(part));
  } else if (is_atomic) {
    answer(from, {.kind = errand_kind::result,
                  .id = what.id,
                  .operand = apply_atomic(what.kind == errand_kind::fetch_add, part.base,
                                          what.operand, what.expected)});
  } else if (from.rail != nullptr) {
    send_part(from, what, std::move(part));
  }
}

/// The region outlasts the send, since the origin keeps it until the bytes have come.
void dispatcher::send_part(const source& to, const protocols::errand& get, detail::placement part) {
  const bool is_held = get.kind == errand_kind::get;
  if (is_held && part.size > protocols::errand_room(to.rail->joint->packet_bytes))
    return complain(to, "a get came whose result fits no packet");
  transfer& op = make_transfer(operation::type::send, to.id, protocols::result_context, get.id,
                               std::move(part));
  op.link = to.link;
  if (const auto why = stage_from_gpu(op)) {
    release(op);
    return refuse_get(to, get, why->code);
  }
  if (!is_held)
    return tell(to.rail->to->small, post_send{&op});
  frame_as(op, transport_.id, {.kind = errand_kind::result, .id = get.id});
  tell(to.rail->to->small, post_framed{&op});
}

void dispatcher::refuse_get(const source& to, const protocols::errand& get, errc why) {
  const auto code = static_cast<std::uint64_t>(why);
  if (get.kind == errand_kind::get)
    return answer(to, {.kind = errand_kind::result, .id = get.id, .operand = code});
  const protocols::failure_notice notice{code, static_cast<std::uint64_t>(known_.self)};
  transfer& op = make_notice(to.id, protocols::item_kind::failure, protocols::result_context,
                             get.id, bytes_of(notice));
  op.link = to.link;
  tell(to.rail->to->small, post_send{&op});
}

void dispatcher::on(cancel request) {
  if (const std::uint64_t secret = rma_of(*request.op).region; regions_.contains(secret))
    revoke(secret);
  release(*request.op);
}

void dispatcher::revoke(std::uint64_t secret) {
  exposed_region& region = regions_.at(secret);
  if (!std::exchange(region.released, true))
    for (const auto& each : region.holders)
      answer(source_of(each.first), {.kind = errand_kind::revoke, .region = secret});
  finish_if_unheld(secret);
}

/// A return passes the errands that wait, so that a full queue does not hold up a release.
void dispatcher::note_return(source& from, std::uint64_t secret) {
  count(from, 0);
  if (from.regions.contains(secret))
    from.returned.insert(secret);
  take_back_unneeded(from);
}

bool dispatcher::source::needs(std::uint64_t secret) const noexcept {
  return (busy && landing.region == secret) ||
         std::ranges::any_of(waiting, [&](const waiting_errand& each) {
           return each.what.region == secret && each.what.kind != errand_kind::open;
         });
}

void dispatcher::take_back_unneeded(source& from) {
  for (auto next = from.returned.begin(); next != from.returned.end();)
    if (const std::uint64_t secret = *next++; !from.needs(secret))
      take_back(from, secret);
}

void dispatcher::take_back(source& from, std::uint64_t secret) {
  const std::optional<remote_key> key = regions_.at(secret).holders.extract(from.link).mapped();
  from.regions.erase(secret);
  from.returned.erase(secret);
  if (key && from.rail != nullptr)
    tell(from.rail->by->actor, close_memory{from.link, *key});
  finish_if_unheld(secret);
  if (from.leaving && from.regions.empty() && from.rail != nullptr)
    tell(from.rail->to->peer, flushed{});
}

void dispatcher::finish_if_unheld(std::uint64_t secret) {
  if (const auto found = regions_.find(secret);
      found->second.released && found->second.holders.empty() && found->second.loans == 0)
    finish(known_, *regions_.extract(found).mapped().op);
}

void dispatcher::on(drain_link link) {
  source* const from = protocols::entry_for(sources_, link.to->link).get();
  if (from != nullptr)
    from->leaving = true;
  if (from == nullptr || from->regions.empty())
    return tell(link.to->peer, flushed{});
  for (const std::uint64_t secret : from->regions)
    if (!regions_.at(secret).released)
      answer(*from, {.kind = errand_kind::revoke, .region = secret});
}

} // namespace troupe::actors
