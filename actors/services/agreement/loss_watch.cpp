#include "actors/services/agreement/loss_watch.hpp"

#include <algorithm>

#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

void loss_watch::on(start_operation request) {
  answer_or_keep(static_cast<damage_operation&>(*request.op));
}

void loss_watch::answer_or_keep(damage_operation& op) {
  damage_report found{{}, revoked_.contains(op.group->context)};
  for (const peer each : lost_)
    if (op.group->members.contains(each))
      found.lost.push_back(op.group->members.rank_of(each));
  if (!found.is_revoked && found.lost.size() < op.least_lost)
    return waiting_.push_back(&op);
  *op.result = std::move(found);
  finish(known_, op);
}

void loss_watch::answer_waiting() {
  for (damage_operation* const op : std::exchange(waiting_, {}))
    answer_or_keep(*op);
}

void loss_watch::on(const peer_down& peer) {
  if (peer.why->how == protocols::loss::kind::left || std::ranges::count(lost_, peer.id) != 0)
    return;
  lost_.push_back(peer.id);
  answer_waiting();
}

void loss_watch::on(const group_revoked& group) {
  if (!revoked_.try_emplace(group.group, group.terms.by).second)
    return;
  for (auto tie = tied_.lower_bound({group.group, 0});
       tie != tied_.end() && tie->first.first == group.group; tie = tied_.erase(tie))
    revoke_here(tie->first.second, group.terms.by);
  answer_waiting();
}

void loss_watch::on(const tie_groups& tie) {
  if (const auto found = revoked_.find(tie.parent); found != revoked_.end())
    return revoke_here(tie.child, found->second);
  // Expired ties are swept only when the table has doubled, so a tie costs constant time.
  if (tied_.size() >= sweep_at_) {
    std::erase_if(tied_, [](const auto& each) { return each.second.expired(); });
    sweep_at_ = 2 * tied_.size();
  }
  tied_[{tie.parent, tie.child}] = tie.lifetime;
}

void loss_watch::revoke_here(std::uint64_t context, peer by) {
  tell(transport_.node, group_revoked{context, {by, 0, 0}, true});
}

void loss_watch::on(cancel request) {
  if (std::erase(waiting_, request.op) != 0)
    fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

void loss_watch::on(node_closing /*news*/) {
  for (operation* const op : std::exchange(waiting_, {}))
    fail(known_, *op, node_closed());
}

void loss_watch::on(const report_waits& request) {
  for (operation* const op : waiting_)
    request.report->add(*op);
}

} // namespace troupe::actors
