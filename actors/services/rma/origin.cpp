// An RMA origin's backlog, its messages, and what it hears from the peer.

#include "actors/services/rma/origin.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/target.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/cost_model.hpp"

namespace troupe::actors {

using protocols::rma_kind;

void rma_origin::on(start_operation request) {
  rma_operation& op = rma_of(*request.op);
  if (!backlog_.empty() || !start(op)) [[unlikely]]
    add_to_backlog(op);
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
       std::move(op.elaborate().held));
  move_payload(op, id);
  return true;
}

void rma_origin::spend(std::uint64_t bytes) noexcept {
  window_ -= static_cast<std::int64_t>(protocols::credit_cost(bytes));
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

std::uint64_t rma_origin::track(rma_operation& op) {
  started_.emplace(++last_id_, started{&op, op.context, op.tag});
  if (op.names_region())
    regions_.begin_access(op.region);
  return last_id_;
}

/// The operation itself becomes the send, or the receive, of the payload.
void rma_origin::move_payload(rma_operation& op, std::uint64_t id) {
  const bool receives = op.what == action::get;
  op.context = receives ? protocols::result_context : protocols::payload_context;
  op.tag = id;
  op.elaborate();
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

void rma_origin::conclude(std::uint64_t id, std::optional<std::uint64_t> found) {
  const started ended = started_.extract(id).mapped();
  rma_operation& op = *ended.op;
  // The caller of an abandoned one may be reading these.
  if (!op.more().is_abandoned) {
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

void rma_origin::add_to_backlog(rma_operation& op) {
  if (lost_ != nullptr)
    return fail(known_, op, fault_of(*lost_, op.rank));
  if (backlog_.size() >= protocols::max_pending_sends)
    return fail(known_, op,
                {errc::limit_exceeded,
                 fmt::format("{} operations wait for that rank, which is the limit; wait for some "
                             "before posting more",
                             protocols::max_pending_sends)});
  backlog_.push_back(&op);
  census_.enter(op);
  // A caller that only sends would otherwise never hear the answers.
  known_.progress.poll_before_leaving();
}

void rma_origin::take_from_backlog(std::list<rma_operation*>::iterator entry) {
  census_.leave(**entry);
  if (asker_ == *entry)
    asker_ = nullptr;
  backlog_.erase(entry);
}

/// Starts what can start.
void rma_origin::advance() {
  while (!backlog_.empty() && !asking_) {
    // The operation may be gone once it has started.
    rma_operation& op = *backlog_.front();
    const bool tried = op.more().tried;
    census_.leave(op);
    if (!start(op)) {
      if (tried)
        op.elaborate().tried = true;
      return census_.enter(op);
    }
    backlog_.pop_front();
  }
  if (!flushing_ || !backlog_.empty() || !started_.empty() || asking_)
    return;
  flushing_ = false;
  for (const std::uint64_t secret : regions_.drop_all())
    give_back(secret);
  tell(target_, drain_link{&to_});
}

void rma_origin::ask(const rma_operation& op, const protocols::rma_header& question) {
  if (std::exchange(asking_, true))
    return;
  asker_ = &op;
  send(question);
}

void rma_origin::refuse_asker(errc why) {
  if (asker_ == nullptr)
    return;
  rma_operation& op = *backlog_.front();
  take_from_backlog(backlog_.begin());
  if (why != errc::unknown_name)
    return fail(known_, op, refused_access(why, 0, 0));
  fail(known_, op,
       {why, fmt::format("rank {} has no handler {:?} of {} on this group and lane; register it "
                         "before others send",
                         op.rank, op.name.text(),
                         op.what == action::rpc ? "remote calls" : "active messages")});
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
  } else if (!std::exchange(asking_, false)) {
    valid = false;
  } else if (what.kind == rma_kind::opened) {
    take_opened(what, answer.body);
  } else if (what.operand != 0) {
    handlers_.emplace(what.id, what.handler);
  } else {
    refuse_asker(errc::unknown_name);
  }
  if (!asking_)
    asker_ = nullptr;
  valid ? advance() : tell(to_.peer, link_broken{"an answer came that was not asked for"});
}

bool rma_origin::take_result(const protocols::rma_header& answer, std::span<const std::byte> held) {
  const auto found = started_.find(answer.id);
  if (found == started_.end())
    return false;
  rma_operation& op = *found->second.op;
  const bool gets = op.what == action::get;
  const bool has_failed = (gets || op.what == action::flush) && answer.operand != 0;
  if (op.is_message() || op.what == action::put || found->second.is_moving ||
      held.size() != (gets && !has_failed ? op.where.size : 0))
    return false;
  if (!held.empty())
    op.where.scatter(0, held);
  if (has_failed) {
    unflushed_ = unflushed_ || !gets; // So that no later flush succeeds.
    const errc why = protocols::errc_from(answer.operand);
    note_fault(op, {why,
                    why == errc::peer_lost
                        ? fmt::format("rank {} is closing, and has dropped a payload", op.rank)
                        : fmt::format("an access has failed at rank {}: {}", op.rank,
                                      make_error_code(why).message()),
                    op.rank});
  }
  conclude(answer.id, gets ? std::nullopt : std::optional{answer.operand});
  return true;
}

void rma_origin::on(reconsider request) {
  rma_operation& op = rma_of(*request.op);
  if (backlog_.empty() || backlog_.back() != &op) {
    if (op.framed != operation::framing::message)
      tell(to_.small, reconsider{&op, nullptr});
    return;
  }
  census_.leave(op);
  *request.refusal = census_.objection(known_.settings);
  op.elaborate().tried = true;
  census_.enter(op);
  if (*request.refusal == retry_reason::none)
    return;
  take_from_backlog(std::prev(backlog_.end()));
  finish(known_, op);
}

void rma_origin::on(cancel request) {
  rma_operation& op = rma_of(*request.op);
  if (const auto entry = std::ranges::find(backlog_, &op); entry != backlog_.end()) {
    take_from_backlog(entry);
    fail(known_, op, cancellation(request.why));
    advance();
  }
  release(op);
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
  flushing_ = true;
  advance();
}

void rma_origin::on(link_ending /*link*/) {
  rail_ = nullptr;
  flushing_ = false;
}

/// The payloads that others hold come back through `transfer_done`.
void rma_origin::on(peer_down link) {
  lost_ = std::move(link.why);
  std::vector<std::uint64_t> unanswered;
  for (const auto& [id, each] : started_)
    if (!each.is_moving)
      unanswered.push_back(id);
  std::ranges::sort(unanswered);
  for (const std::uint64_t id : unanswered) {
    rma_operation& op = *started_.at(id).op;
    note_fault(op, fault_of(*lost_, op.rank));
    conclude(id);
  }
  while (!backlog_.empty()) {
    rma_operation& op = *backlog_.front();
    take_from_backlog(backlog_.begin());
    fail(known_, op, fault_of(*lost_, op.rank));
  }
  regions_.unmap_all();
  guard_ = std::make_shared<mapping_guard>();
}

void rma_origin::on(const report_waits& request) {
  for (rma_operation* const op : backlog_)
    request.report->add(*op);
  for (const auto& [id, each] : started_)
    request.report->add(*each.op);
}

void rma_origin::on(collect_counters request) {
  request.sheet->add(to_.id, driver_name_, protocol_kind::direct_access, direct_meter_);
}

} // namespace troupe::actors
