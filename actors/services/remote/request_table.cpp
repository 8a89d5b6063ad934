#include "actors/services/remote/request_table.hpp"

#include <algorithm>

namespace troupe::actors {

using protocols::peer_id;

/// Whether every other node of the job or cluster can reach the actor without this one.
bool request_table::is_reachable_by_all(const proxy& remote) {
  const peer_state* const peer = peers_.find_peer(remote.to.through);
  return remote.to.home == remote.to.through && peer != nullptr &&
         (peer->in_cluster || known_.universe.contains(peer->id));
}

void request_table::track(peer_state& to, const actor_message& mail) {
  const caf::message_id id{mail.label};
  const proxy* const requester =
      handles_.is_own(mail.sender) ? nullptr : proxy::of(mail.sender, known_);
  if (requester == nullptr && !handles_.is_own(mail.sender))
    return;
  const bool returns = requester != nullptr && requester->to.through == to.id &&
                       proxy::of(mail.recipient).to.home == to.id;
  if (!returns && (requester == nullptr || !is_reachable_by_all(*requester) ||
                   !is_reachable_by_all(proxy::of(mail.recipient)))) {
    asked_.insert_or_assign(key_of(mail.sender, id), asked{to.id, mail.sender.get(), id});
    return;
  }
  // The answer will not come this way.
  settle(mail.sender, id);
  if (returns)
    return;
  message_ptr notice = make_actor_message(protocols::message_kind::passed, requester->to.through,
                                          requester->to.number, mail.label);
  notice->header.sender = static_cast<std::uint64_t>(to.id);
  peers_.transmit(peers_.find_or_add(requester->to.through), std::move(notice));
}

void request_table::on_passed(peer_state& from, std::uint64_t requester, caf::message_id id,
                              peer_id to) {
  const peer_state::export_entry* const exported = from.exports.find(requester);
  const caf::strong_actor_ptr sender = exported != nullptr ? exported->watch.actor() : nullptr;
  if (const auto holder = pass(sender, id, from.id, to); holder == known_.self)
    forget(sender, id);
  else if (holder)
    peers_.find_or_add(*holder);
}

std::optional<peer_id> request_table::pass(const caf::strong_actor_ptr& sender, caf::message_id id,
                                           peer_id from, peer_id to) {
  const auto found = asked_.find(key_of(sender, id));
  if (found == asked_.end())
    return std::nullopt;
  // Notices come from different nodes, so a later one may be the first to arrive.
  asked& request = found->second;
  request.early_passes.emplace_back(from, to);
  for (;;) {
    const auto next =
        std::ranges::find(request.early_passes, request.to, [](auto pass) { return pass.first; });
    if (next == request.early_passes.end())
      break;
    request.to = next->second;
    request.early_passes.erase(next);
  }
  request.kept = sender;
  return request.to;
}

caf::strong_actor_ptr request_table::find_sender(const caf::node_id& node, caf::actor_id id) const {
  const auto found = std::ranges::find_if(asked_, [&](const auto& entry) {
    return seam::is_of(entry.second.kept, node) && entry.second.kept->id() == id;
  });
  return found != asked_.end() ? found->second.kept : nullptr;
}

void request_table::forget_ended_senders() {
  absl::erase_if(asked_, [](const auto& entry) {
    const caf::strong_actor_ptr sender = entry.second.sender.lock();
    return sender == nullptr || sender->get()->getf(caf::abstract_actor::is_terminated_flag);
  });
}

void request_table::lose(peer_id lost, const fault& why) {
  std::vector<asked> unanswered;
  absl::erase_if(asked_, [&](const auto& entry) {
    if (entry.second.to == lost)
      unanswered.push_back(entry.second);
    return entry.second.to == lost;
  });
  absl::erase_if(owed_, [&](const auto& entry) { return entry.second == lost; });
  // The order of a hash table differs from run to run.
  std::ranges::sort(unanswered, {}, [](const asked& each) {
    return std::pair{each.sender.get()->id(), each.id.request_id().integer_value()};
  });
  for (const asked& each : unanswered)
    send_error(each.sender.lock(), each.id, to_caf_error(why), known_.users.scheduling());
  finish_draining_if_possible();
}

void request_table::start_draining(operation& op) {
  is_draining_ = true;
  drains_.push_back(&op);
  finish_draining_if_possible();
}

void request_table::finish_draining_if_possible() {
  if (drains_.empty() || owes())
    return;
  for (operation* const op : std::exchange(drains_, {}))
    finish(known_, *op);
}

} // namespace troupe::actors
