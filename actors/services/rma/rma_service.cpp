#include "actors/services/rma/rma_service.hpp"

namespace troupe::actors {

void rma_service::on(start_operation request) {
  rma_operation& op = rma_of(*request.op);
  if (op.rank == any_source) [[unlikely]]
    return op.what == rma_operation::action::expose ? tell(target_, request) : flush_all(op);
  tell(origin_of(op.link), request);
}

/// A peer without a link has had no access.
void rma_service::flush_all(rma_operation& op) try {
  for (const auto& [id, link] : links_) {
    if (!op.group->members.contains(id))
      continue;
    rma_operation& part = make_rma(op.group, op.what, op.group->members.rank_of(id));
    part.report_to(this, std::bit_cast<std::uint64_t>(&op)).edit_extras().due =
        op.extras().deadline;
    part.owner = this;
    part.link = link;
    flush_parts_[&op].insert(&part);
    tell(origin_of(link), start_operation{&part});
  }
  finish_if_flushed(op);
} catch (const error& failure) {
  note_fault(op, {errc::out_of_memory, failure.what()});
  finish_if_flushed(op);
}

void rma_service::on(transfer_done part) {
  const transfer_ptr done{part.op};
  operation& whole = *std::bit_cast<rma_operation*>(done->cookie);
  if (done->failure() != nullptr)
    note_fault(whole, *done->failure());
  flush_parts_.at(&whole).erase(part.op);
  finish_if_flushed(whole);
}

void rma_service::finish_if_flushed(operation& op) {
  if (!flush_parts_[&op].empty())
    return;
  flush_parts_.erase(&op);
  finish(known_, op);
}

void rma_service::on(cancel request) {
  rma_operation& op = rma_of(*request.op);
  if (op.what == rma_operation::action::expose)
    return tell(target_, request);
  // Its link may have been freed if it has finished meanwhile.
  if (op.rank != any_source && op.stage != operation::phase::finished)
    return tell(origin_of(op.link), request);
  if (const auto parts = flush_parts_.find(&op); parts != flush_parts_.end())
    for (operation* const part : parts->second)
      transport_.cancel(*part, request.why);
  release(op);
}

[[gnu::flatten]] void rma_service::on(brief_arrived message) {
  tell(target_, message);
}

void rma_service::on(control_arrived message) {
  const rma_arrived checked{message.from->link, message.words, message.body};
  const auto what =
      protocols::take_rma_header(message.words.first, message.words.second, message.body);
  if (!what)
    transport_.break_link(message.from->id, "a one-sided operation is malformed");
  else if (protocols::is_from_target(what->kind))
    tell(origin_of(checked.link), checked);
  else
    tell(target_, checked);
}

void rma_service::on(memory_mapped memory) {
  rma_origin* const origin = origin_of(memory.link);
  tell(origin, std::move(memory));
}

void rma_service::on(link_made link) {
  links_[link.to->id] = link.to->link;
  protocols::entry_for(origins_, link.to->link) =
      &home().spawn<rma_origin>(transport_, link.to, target_);
}

void rma_service::on(peer_up peer) {
  tell(origin_of(peer.link->rails.front().to->link), peer);
  tell(target_, peer);
}

void rma_service::on(const peer_down& peer) {
  tell(origin_of(peer.link), peer);
  tell(target_, peer);
}

void rma_service::on(link_freed link) {
  links_.erase(link.id);
  home().dismiss(*origin_of(link.link));
}

void rma_service::on(drain request) {
  tell(target_, request);
}

void rma_service::on(const report_waits& request) {
  for (const auto& [whole, parts] : flush_parts_)
    request.report->add(*whole);
  for (const auto& [id, link] : links_)
    tell(origin_of(link), request);
}

void rma_service::on(collect_counters request) {
  for (const auto& [id, link] : links_)
    tell(origin_of(link), request);
}

} // namespace troupe::actors
