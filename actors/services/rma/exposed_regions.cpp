#include "actors/services/rma/exposed_regions.hpp"

#include "actors/runtime/packets.hpp"
#include "actors/services/rma/atomics.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/copy.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

using protocols::region_terms;
using protocols::rma_kind;

void exposed_regions::expose(rma_operation& op) {
  exposures_.emplace(op.region, &op);
  table_.expose(op.region, op.where.size, op.terms);
}

void exposed_regions::withdraw(std::uint64_t secret) {
  table_.release(secret);
  follow_table();
}

void exposed_regions::withdraw_all() {
  table_.release_all();
  follow_table();
}

memory_lent exposed_regions::lend(const loan_id& loan) {
  memory_lent answer{loan};
  if (const auto* const region = table_.lend(loan.secret)) {
    const std::uint64_t right =
        loan.side == copy_side::to ? region_terms::write : region_terms::read;
    answer.where = exposures_.at(loan.secret)->where;
    answer.is_permitted = (region->terms >> region_terms::copy_shift & right) != 0;
  }
  return answer;
}

void exposed_regions::end_loan(const loan_id& loan) {
  table_.end_loan(loan.secret);
  follow_table();
}

void exposed_regions::open(rma_source& from, std::uint64_t secret) {
  const auto* const region = table_.find(secret);
  if (region == nullptr || from.rail == nullptr ||
      (region->terms & (region_terms::read | region_terms::write)) == 0)
    return from.answer({.kind = rma_kind::opened, .region = secret});
  from.queue.pause();
  home_.deliver(*from.rail->by->actor,
                open_memory{from.link, secret, layout{exposures_.at(secret)->where},
                            (region->terms & region_terms::write) != 0, from.rail->to->services});
}

void exposed_regions::finish_opening(const rma_source& from, const memory_opened& memory) {
  protocols::rma_header opened{.kind = rma_kind::opened, .region = memory.region};
  const bool is_open = table_.open(from.link, memory.region, memory.key);
  if (is_open) {
    opened.bytes = table_.find(memory.region)->bytes;
    opened.operand = table_.find(memory.region)->terms;
  }
  from.answer(opened, is_open && memory.key ? detail::copy_of(bytes_of(*memory.key)) : buffer{});
}

/// An origin checks each access, so an access that is wrong here breaks the protocol.
std::optional<detail::placement> exposed_regions::access(rma_source& from,
                                                         const protocols::rma_header& what,
                                                         std::span<const std::byte> held) {
  const bool is_atomic = what.kind == rma_kind::fetch_add || what.kind == rma_kind::compare_swap;
  const std::uint64_t bytes = what.kind == rma_kind::put ? held.size() : what.bytes;
  if (!table_.allows(from.link, what, bytes) ||
      (what.kind == rma_kind::fetch_add && !is_atomic_code(what.expected, bytes))) {
    from.break_link("an access came that its region does not allow");
    return std::nullopt;
  }
  detail::placement part = detail::part_of(exposures_.at(what.region)->where, what.offset, bytes);
  if (what.kind == rma_kind::long_put)
    return part;
  if (what.kind == rma_kind::put) {
    protocols::unpack(held, part);
    if (const auto* const behind = detail::backing_of(part);
        behind != nullptr && behind->failure != nullptr)
      from.payload_failure = errc::gpu_failed;
  } else if (is_atomic) {
    from.answer({.kind = rma_kind::result,
                 .id = what.id,
                 .operand = apply_atomic(what.kind == rma_kind::fetch_add, part.base, bytes,
                                         what.operand, what.expected)});
  } else if (from.rail != nullptr) {
    send_part(from, what, std::move(part));
  }
  return std::nullopt;
}

/// The region outlasts the send, since the origin keeps it until the bytes have come.
void exposed_regions::send_part(const rma_source& to, const protocols::rma_header& get,
                                detail::placement part) const {
  const bool is_held = get.kind == rma_kind::get;
  if (is_held && part.size > protocols::rma_room(to.rail->joint->packet_bytes))
    return to.break_link("a get came whose result fits no packet");
  transfer& op = make_transfer(operation::type::send, to.id, protocols::result_context, get.id,
                               std::move(part));
  op.link = to.link;
  if (const auto why = stage_from_gpu(op)) {
    release(op);
    return refuse_get(to, get, why->code);
  }
  if (!is_held)
    return home_.deliver(*to.rail->to->small, post_send{&op});
  frame_as(op, transport_.id, {.kind = rma_kind::result, .id = get.id});
  home_.deliver(*to.rail->to->small, post_framed{&op});
}

void exposed_regions::refuse_get(const rma_source& to, const protocols::rma_header& get,
                                 errc why) const {
  const auto code = static_cast<std::uint64_t>(why);
  if (get.kind == rma_kind::get)
    return to.answer({.kind = rma_kind::result, .id = get.id, .operand = code});
  const protocols::failure_notice notice{code, static_cast<std::uint64_t>(transport_.known.self)};
  transfer& op = make_notice(to.id, protocols::item_kind::failure, protocols::result_context,
                             get.id, bytes_of(notice));
  op.link = to.link;
  home_.deliver(*to.rail->to->small, post_send{&op});
}

void exposed_regions::take_back_unneeded(const rma_source& from) {
  table_.take_back(from.link, [&](std::uint64_t secret) { return from.queue.needs(secret); });
  follow_table();
}

void exposed_regions::leave(link_id link) {
  table_.leave(link);
  follow_table();
}

/// Does what the table of regions asks for.
void exposed_regions::follow_table() {
  using kind = protocols::region_table::action::kind;
  for (const auto& [what, link, secret, key] : table_.take_actions()) {
    if (what == kind::free)
      finish(transport_.known, *exposures_.extract(secret).mapped());
    else if (what == kind::revoke)
      sources_[protocols::index_of(link)]->answer({.kind = rma_kind::revoke, .region = secret});
    else if (const rail_route* const rail = sources_[protocols::index_of(link)]->rail;
             rail == nullptr)
      continue;
    else if (what == kind::close_key)
      home_.deliver(*rail->by->actor, close_memory{link, key});
    else
      home_.deliver(*rail->to->peer, flushed{});
  }
}

} // namespace troupe::actors
