#include "actors/services/agreement/agreement_service.hpp"

#include <utility>

#include <fmt/format.h>

#include "actors/services/collective/scheduler.hpp"
#include "actors/transport/matcher.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

void agreement_service::on(start_operation request) {
  auto* const op = static_cast<agreement_operation*>(request.op);
  // A decision may finish the operation at once, so nothing reads it after the actions.
  const std::shared_ptr<const detail::group_state> group = op->group;
  const bool is_shrink = !op->flags;
  const protocols::agreement_key which =
      is_shrink ? table_.shrink(group->context, group->members)
                : table_.agree(group->context, group->members, *op->flags);
  callers_[which].push_back(op);
  perform_actions();
  if (is_shrink)
    tell(scheduler_, retire_group{group, this});
}

void agreement_service::on(const calls_spared& calls) {
  tell(revoker_, spread_revocation{calls.group->context, calls.group->members, calls.terms});
}

void agreement_service::on(group_retired group) {
  table_.retire(group.group, std::move(group.failed));
  perform_actions();
}

void agreement_service::on(control_arrived message) {
  if (auto received = transport_.read<protocols::agreement_message>(message, "an agreement")) {
    table_.receive(message.from->id, std::move(*received));
    perform_actions();
  }
}

void agreement_service::on(peer_closing peer) {
  table_.lose_closing(peer.id);
  perform_actions();
}

void agreement_service::on(const peer_down& peer) {
  table_.lose(peer.id);
  perform_actions();
}

void agreement_service::perform_actions() {
  using kind = protocols::agreement_table::action::kind;
  for (const auto& [what, with, content] : table_.take_actions()) {
    switch (what) {
    case kind::send:
      transport_.send(with, content);
      break;
    case kind::suspect:
      known_.control.suspect(with, "a group has gone on with one of the two", std::nullopt);
      break;
    case kind::break_link:
      transport_.break_link(with, fmt::format("it has begun {} agreements that this node has not, "
                                              "which is the limit",
                                              protocols::agreement_table::max_early));
      break;
    case kind::deliver:
      hand_over(content.which, *content.body);
      break;
    case kind::settle:
      tell(revoker_, revocation_settled{content.which.first});
      break;
    }
  }
}

void agreement_service::hand_over(protocols::agreement_key which,
                                  const protocols::agreement::message& decision) {
  const auto waiting = callers_.extract(which);
  if (waiting.empty())
    return;
  for (agreement_operation* const op : waiting.mapped()) {
    op->conclude(decision);
    if (op->flags)
      for (const int rank : decision.lost)
        tell(transport_.matcher, loss_seen{op->group->members.peer_of(rank), op->group->context});
    finish(known_, *op);
  }
}

/// Only the caller stops waiting. The agreement goes on, since the other ranks need it.
void agreement_service::on(cancel request) {
  const std::uint64_t group = request.op->group->context;
  for (auto each = callers_.lower_bound({group, 0});
       each != callers_.end() && each->first.first == group; ++each)
    if (std::erase(each->second, request.op) != 0)
      fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

void agreement_service::on(node_closing /*news*/) {
  for (const auto& [which, waiting] : std::exchange(callers_, {}))
    for (operation* const op : waiting)
      fail(known_, *op, node_closed());
  table_.close();
  perform_actions();
}

void agreement_service::on(const report_waits& request) {
  for (const auto& [which, waiting] : callers_) {
    const auto awaited = table_.awaited(which);
    for (operation* const op : waiting)
      request.report->add(*op, awaited ? "it waits for " + protocols::name_ranks(*awaited) : "");
  }
}

} // namespace troupe::actors
