// The RMA target's regions: who holds each, and the accesses that come as messages.

#include <algorithm>

#include "actors/runtime/packet_free_list.hpp"
#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/target.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/copy.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

using protocols::region_terms;
using protocols::rma_kind;

void rma_target::on(start_operation region) {
  const rma_operation& op = rma_of(*region.op);
  exposures_.emplace(op.region, region.op);
  regions_.expose(op.region, op.where.size, op.terms);
}

void rma_target::on(borrow_memory request) {
  memory_lent answer{request.loan};
  if (const auto* const region = regions_.lend(request.loan.secret)) {
    const std::uint64_t right =
        request.loan.side == copy_side::to ? region_terms::write : region_terms::read;
    answer.where = exposures_.at(request.loan.secret)->where;
    answer.is_permitted = (region->terms >> region_terms::copy_shift & right) != 0;
  }
  request.borrower.send(std::move(answer));
}

void rma_target::on(return_memory memory) {
  regions_.end_loan(memory.loan.secret);
  follow_regions();
}

void rma_target::open(source& from, std::uint64_t secret) {
  const auto* const region = regions_.find(secret);
  if (region == nullptr || from.rail == nullptr ||
      (region->terms & (region_terms::read | region_terms::write)) == 0)
    return answer(from, {.kind = rma_kind::opened, .region = secret});
  from.busy = true;
  tell(from.rail->by->actor,
       open_memory{from.link, secret, layout{exposures_.at(secret)->where},
                   (region->terms & region_terms::write) != 0, from.rail->to->services});
}

void rma_target::on(memory_opened memory) {
  source& from = source_of(memory.link);
  from.busy = false;
  protocols::rma_header opened{.kind = rma_kind::opened, .region = memory.region};
  const bool is_open = regions_.open(from.link, memory.region, memory.key);
  if (is_open) {
    opened.bytes = regions_.find(memory.region)->bytes;
    opened.operand = regions_.find(memory.region)->terms;
  }
  answer(from, opened, is_open && memory.key ? detail::copy_of(bytes_of(*memory.key)) : buffer{});
  advance(from.link);
}

/// An origin checks each access, so one that is wrong here breaks the protocol.
void rma_target::access(source& from, const protocols::rma_header& what,
                        std::span<const std::byte> held) {
  const bool is_atomic = what.kind == rma_kind::fetch_add || what.kind == rma_kind::compare_swap;
  const bool puts = what.kind == rma_kind::put || what.kind == rma_kind::long_put;
  const std::uint64_t bytes = what.kind == rma_kind::put ? held.size() : what.bytes;
  if (!regions_.allows(from.link, what, bytes))
    return complain(from, "an access came that its region does not allow");
  detail::placement part = detail::part_of(exposures_.at(what.region)->where, what.offset, bytes);
  if (what.kind == rma_kind::put) {
    protocols::unpack(held, part);
    if (const auto* const behind = detail::backing_of(part);
        behind != nullptr && behind->failure != nullptr)
      from.spoilt = errc::gpu_failed;
  } else if (puts) {
    receive(from, what, std::move(part));
  } else if (is_atomic) {
    answer(from, {.kind = rma_kind::result,
                  .id = what.id,
                  .operand = apply_atomic(what.kind == rma_kind::fetch_add, part.base, what.operand,
                                          what.expected)});
  } else if (from.rail != nullptr) {
    send_part(from, what, std::move(part));
  }
}

/// The region outlasts the send, since the origin keeps it until the bytes have come.
void rma_target::send_part(const source& to, const protocols::rma_header& get,
                           detail::placement part) {
  const bool is_held = get.kind == rma_kind::get;
  if (is_held && part.size > protocols::rma_room(to.rail->joint->packet_bytes))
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
  frame_as(op, transport_.id, {.kind = rma_kind::result, .id = get.id});
  tell(to.rail->to->small, post_framed{&op});
}

void rma_target::refuse_get(const source& to, const protocols::rma_header& get, errc why) {
  const auto code = static_cast<std::uint64_t>(why);
  if (get.kind == rma_kind::get)
    return answer(to, {.kind = rma_kind::result, .id = get.id, .operand = code});
  const protocols::failure_notice notice{code, static_cast<std::uint64_t>(known_.self)};
  transfer& op = make_notice(to.id, protocols::item_kind::failure, protocols::result_context,
                             get.id, bytes_of(notice));
  op.link = to.link;
  tell(to.rail->to->small, post_send{&op});
}

void rma_target::on(cancel request) {
  regions_.release(rma_of(*request.op).region);
  follow_regions();
  release(*request.op);
}

bool rma_target::source::needs(std::uint64_t secret) const noexcept {
  return (busy && landing.region == secret) ||
         std::ranges::any_of(waiting, [&](const waiting_message& each) {
           return each.what.region == secret && each.what.kind != rma_kind::open;
         });
}

void rma_target::take_back_unneeded(const source& from) {
  regions_.take_back(from.link, [&](std::uint64_t secret) { return from.needs(secret); });
  follow_regions();
}

void rma_target::on(drain_link link) {
  if (protocols::entry_for(sources_, link.to->link) == nullptr)
    return tell(link.to->peer, flushed{});
  regions_.leave(link.to->link);
  follow_regions();
}

/// Does what the table of regions asks for.
void rma_target::follow_regions() {
  using kind = protocols::region_table::action::kind;
  for (const auto& [what, link, secret, key] : regions_.take_actions()) {
    if (what == kind::free)
      finish(known_, *exposures_.extract(secret).mapped());
    else if (what == kind::revoke)
      answer(source_of(link), {.kind = rma_kind::revoke, .region = secret});
    else if (const rail_route* const rail = source_of(link).rail; rail == nullptr)
      continue;
    else if (what == kind::close_key)
      tell(rail->by->actor, close_memory{link, key});
    else
      tell(rail->to->peer, flushed{});
  }
}
} // namespace troupe::actors
