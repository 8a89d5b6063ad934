#include "actors/services/rma/origin.hpp"

#include <algorithm>

#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/target.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/cost_model.hpp"

namespace troupe::actors {

using protocols::rma_kind;

bool rma_origin::on(const bare_update& update) noexcept {
  if (!backlog_.empty()) [[unlikely]]
    return false;
  const open_region* const region = regions_.usable(update.region);
  if (rail_ == nullptr || region == nullptr || region->mapped == nullptr ||
      (region->terms & protocols::region_terms::atomic) == 0 ||
      !mapped_.apply(update.change, {region->mapped.get(), region->bytes})) [[unlikely]]
    return false;
  known_.progress.note_mapped_access();
  return true;
}

bool rma_origin::on(bare_flush /*request*/) noexcept {
  if (!backlog_.empty() || !started_.empty() || unflushed_) [[unlikely]]
    return false;
  // A loop that polls a peer's memory never waits, so the ordinary path must now and then yield.
  if (known_.progress.is_crowded() && ++crowded_flushes_ == 0) [[unlikely]]
    return false;
  mapped_.flush();
  return true;
}

void rma_origin::on(start_operation request) {
  rma_operation& op = rma_of(*request.op);
  if (!backlog_.empty() || !start(op)) [[unlikely]]
    backlog_.add(op, lost_);
}

bool rma_origin::start(rma_operation& op) {
  if (op.what == action::flush)
    return start_flush(op);
  if (rail_ == nullptr || (op.handler != 0 && op.handler != recent_handler_ && !recall_handler(op)))
      [[unlikely]]
    return false;
  return op.names_region() ? start_access(op) : start_message(op);
}

bool rma_origin::recall_handler(rma_operation& op) {
  const auto found = handlers_.find(op.handler);
  if (found == handlers_.end()) {
    ask(op, {.kind = rma_kind::resolve, .id = op.handler});
    return false;
  }
  std::tie(recent_handler_, recent_number_) = *found;
  return true;
}

bool rma_origin::start_message(rma_operation& op) {
  if (op.what != action::active || op.where.size > most_held_ || window_ <= 0) [[unlikely]]
    return start_long_message(op);
  spend(op.where.size);
  if (brief_.holds(recent_number_, op.tag)) [[likely]] {
    tell(to_.small, send_brief{&op, recent_number_});
  } else {
    frame_as(op, transport_.id, {rma_kind::active, recent_number_, op.tag});
    tell(to_.small, post_framed{&op});
  }
  return true;
}

bool rma_origin::start_long_message(rma_operation& op) {
  if (!has_room())
    return false;
  const bool is_rpc = op.what == action::rpc;
  const std::uint64_t id = track(op);
  send({.kind = is_rpc ? rma_kind::rpc : rma_kind::long_active,
        .handler = recent_number_,
        .tag = op.tag,
        .id = id,
        .bytes = op.where.size},
       std::move(op.edit_extras().held));
  move_payload(op, id);
  return true;
}

/// Tries mapped memory, then the driver, then messages. Atomics never go to a driver, so only
/// processors ever do them.
bool rma_origin::start_access(rma_operation& op) {
  const open_region* const usable = regions_.usable(op.region);
  if (usable == nullptr) [[unlikely]]
    return open_region_of(op);
  const open_region& region = *usable;
  // The caller has checked what the key says, which may have been changed.
  if (const auto why = protocols::check_access(
          region.bytes, region.terms, rma_operation::right_for(op.what), op.offset, op.bytes))
      [[unlikely]] {
    fail(known_, op, protocols::refused_access(*why, op.offset, region.bytes));
    return true;
  }
  if (region.mapped == nullptr || (op.handler != 0 && window_ <= 0)) [[unlikely]]
    return start_distant_access(op, region);
  // If the owner has ended the link, the access waits in the backlog until this node hears why.
  if (!mapped_.apply(op, region.mapped.get() + op.offset)) [[unlikely]]
    return false;
  if (op.handler != 0) [[unlikely]]
    send_signal(op, op.tag);
  known_.progress.note_quick_post();
  finish(known_, op);
  return true;
}

/// A revoked region is asked for again, and refused, once it has been given back.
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
  // On a socket a short put does better in a packet, where it shares a system call with others.
  const bool is_socket = rail_->by->can.needs_socket;
  if (region.key && op.where.form == nullptr && op.where.size > (is_socket ? most_held_ : 0) &&
      (puts ? can.writes : can.reads) && (!op.has_extras || may_expose(known_, op))) {
    if (is_socket)
      tell(to_.small, expect_reading{true});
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
  const rma_kind kind = op.access_kind(most_held_);
  send({kind, 0, 0, id, op.region, op.offset, op.bytes, op.operand, op.expected});
  unflushed_ = unflushed_ || kind == rma_kind::long_put;
  if (kind == rma_kind::long_put || kind == rma_kind::long_get)
    move_payload(op, id);
}

bool rma_origin::start_flush(rma_operation& op) {
  if (!started_.empty() && has_unanswered_access()) [[unlikely]]
    return false;
  mapped_.flush();
  if (!unflushed_) [[likely]] {
    finish(known_, op);
    return true;
  }
  return start_distant_flush(op);
}

/// An earlier flush counts as an access, since a later flush relies on it.
bool rma_origin::has_unanswered_access() const noexcept {
  return started_.any_of([](const started& each) { return !each.op->is_message(); });
}

bool rma_origin::start_distant_flush(rma_operation& op) {
  if (rail_ == nullptr || !has_room()) {
    // If the peer is lost, this flush fails in the backlog, and later flushes need not.
    unflushed_ = lost_ == nullptr;
    return false;
  }
  unflushed_ = false;
  send({.kind = rma_kind::flush, .id = track(op)});
  return true;
}

void rma_origin::send(const protocols::rma_header& what, buffer held) {
  spend(what.kind == rma_kind::long_active ? what.bytes : held.size());
  tell(to_.small, post_framed{&make_rma_message(transport_, to_, what, std::move(held))});
}

void rma_origin::send_signal(rma_operation& op, std::uint64_t tag) {
  send({.kind = rma_kind::signal,
        .handler = handlers_.at(op.handler),
        .tag = tag,
        .bytes = op.where.size});
}

void rma_origin::ask(const rma_operation& op, const protocols::rma_header& question) {
  if (backlog_.begin_question(op))
    send(question);
}

std::uint64_t rma_origin::track(rma_operation& op) {
  const std::uint64_t id = started_.add({&op, op.context, op.tag});
  if (op.names_region())
    regions_.begin_access(op.region);
  return id;
}

/// The operation itself becomes the send, or the receive, of the payload.
void rma_origin::move_payload(rma_operation& op, std::uint64_t id) {
  const bool receives = op.what == action::get;
  op.context = receives ? protocols::result_context : protocols::payload_context;
  op.tag = id;
  op.edit_extras();
  op.add(follow_up::resume);
  op.reply_to = this;
  op.cookie = id;
  started_.at(id).is_moving = true;
  receives ? tell(to_.matcher, post_receive{&op}) : tell(to_.small, post_send{&op});
}

void rma_origin::on(transfer_done transfer) {
  conclude(transfer.op->cookie);
  advance();
}

void rma_origin::on(access_ended access) {
  const started* const found = started_.find(access.id);
  if (found == nullptr)
    return;
  if (access.declined)
    return access_by_message(*found->op, access.id);
  mapped_.count(found->op->what, found->op->bytes);
  conclude(access.id);
  if (rail_ != nullptr && rail_->by->can.needs_socket)
    tell(to_.small, expect_reading{!started_.empty()});
  advance();
}

void rma_origin::conclude(std::uint64_t id, std::optional<std::uint64_t> found) {
  const started ended = started_.take(id);
  rma_operation& op = *ended.op;
  // The caller of an abandoned operation may be reading these.
  if (!op.extras().is_abandoned) {
    op.context = ended.context;
    op.tag = found.value_or(ended.tag);
  }
  if (op.names_region()) {
    note_device_failure(op);
    if (op.handler != 0 && op.failure() == nullptr)
      send_signal(op, ended.tag);
    if (regions_.end_access(op.region))
      give_back(op.region);
  }
  finish(known_, op);
}

/// Starts what can start, and passes on `drain_link` once nothing is left.
void rma_origin::advance() {
  backlog_.start_each([this](rma_operation& op) { return start(op); });
  if (!is_draining_ || !backlog_.empty() || !started_.empty() || backlog_.is_asking())
    return;
  is_draining_ = false;
  for (const std::uint64_t secret : regions_.drop_all())
    give_back(secret);
  tell(target_, drain_link{&to_});
}

void rma_origin::on(rma_arrived answer) {
  const protocols::rma_header what =
      *protocols::take_rma_header(answer.words.first, answer.words.second, answer.body);
  bool valid = true;
  if (what.kind == rma_kind::result) {
    valid = take_result(what, answer.body);
  } else if (what.kind == rma_kind::refund) {
    valid = what.bytes <= 2 * max_active_bytes + protocols::rma_credit(max_active_bytes);
    window_ += valid ? static_cast<std::int64_t>(what.bytes) : 0;
  } else if (what.kind == rma_kind::revoke) {
    if (regions_.revoke(what.region))
      give_back(what.region);
  } else if (!backlog_.is_asking()) {
    valid = false;
  } else if (what.kind == rma_kind::opened) {
    take_opened(what, answer.body);
  } else if (what.operand != 0) {
    handlers_.emplace(what.id, what.handler);
    backlog_.end_question();
  } else {
    backlog_.end_question(errc::unknown_name);
  }
  valid ? advance() : tell(to_.peer, link_broken{"an answer came that was not asked for"});
}

bool rma_origin::take_result(const protocols::rma_header& answer, std::span<const std::byte> held) {
  const started* const found = started_.find(answer.id);
  if (found == nullptr)
    return false;
  rma_operation& op = *found->op;
  const bool gets = op.what == action::get;
  const bool has_failed = (gets || op.what == action::flush) && answer.operand != 0;
  if (op.is_message() || op.what == action::put || found->is_moving ||
      held.size() != (gets && !has_failed ? op.where.size : 0))
    return false;
  if (!held.empty())
    op.where.scatter(0, held);
  if (has_failed) {
    unflushed_ = unflushed_ || !gets; // So that no later flush succeeds.
    note_fault(op, protocols::failed_at_target(protocols::errc_from(answer.operand), op.rank));
  }
  conclude(answer.id, gets ? std::nullopt : std::optional{answer.operand});
  return true;
}

void rma_origin::take_opened(const protocols::rma_header& answer, std::span<const std::byte> held) {
  if (answer.operand == 0)
    return backlog_.end_question(errc::invalid_key);
  open_region region{answer.bytes, answer.operand};
  if (held.size() == sizeof(remote_key) && rail_ != nullptr)
    region.key = protocols::read_body<remote_key>(held);
  regions_.open(answer.region, region);
  if (!region.key)
    return backlog_.end_question();
  // The question stays open until the driver has tried to map the region.
  tell(rail_->by->actor, map_memory{to_.link, (region.terms & protocols::region_terms::write) != 0,
                                    *region.key, answer.region, region.bytes});
}

void rma_origin::on(memory_mapped memory) {
  regions_.map(memory.region, std::move(memory.start));
  if (memory.guard != nullptr && lost_ == nullptr)
    mapped_.use_guard(std::move(memory.guard));
  backlog_.end_question();
  advance();
}

void rma_origin::on(reconsider request) {
  if (!backlog_.reconsider_last(request) && request.op->framed != operation::framing::message)
    tell(to_.small, reconsider{request.op, nullptr});
}

void rma_origin::on(cancel request) {
  if (backlog_.withdraw(rma_of(*request.op), request.why))
    advance();
  release(*request.op);
}

void rma_origin::on(peer_up link) {
  rail_ = &link.link->rails.front();
  driver_name_ = rail_->joint->name;
  brief_ = link.link->brief;
  window_ = static_cast<std::int64_t>(protocols::rma_credit(link.link->credit));
  most_held_ = std::min(protocols::eager_limit(*rail_->joint, known_.settings.eager_limit),
                        protocols::rma_room(rail_->joint->packet_bytes));
  advance();
}

void rma_origin::on(drain_link /*request*/) {
  is_draining_ = true;
  advance();
}

void rma_origin::on(link_ending /*link*/) {
  rail_ = nullptr;
  is_draining_ = false;
}

/// An operation whose payload is moving comes back through `transfer_done`.
void rma_origin::on(peer_down link) {
  lost_ = std::move(link.why);
  started_.for_each([this](std::uint64_t id, const started& each) {
    if (each.is_moving)
      return;
    // Its caller may have left it to the next flush to say whether it has landed.
    unflushed_ = unflushed_ || each.op->what == action::put;
    note_fault(*each.op, fault_of(*lost_, each.op->rank));
    conclude(id);
  });
  backlog_.fail_all(lost_);
  regions_.unmap_all();
  mapped_.use_guard(std::make_shared<mapping_guard>());
}

void rma_origin::on(const report_waits& request) {
  for (rma_operation* const op : backlog_.operations())
    request.report->add(*op);
  started_.for_each(
      [&](std::uint64_t /*id*/, const started& each) { request.report->add(*each.op); });
}

void rma_origin::on(collect_counters request) {
  request.sheet->add(to_.id, driver_name_, protocol_kind::direct_access, mapped_.meter());
}

} // namespace troupe::actors
