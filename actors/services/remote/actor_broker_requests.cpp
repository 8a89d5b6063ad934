// Who owes whom an answer, so that a loss fails the right requests and a drain waits for the rest.

#include <algorithm>

#include "actors/services/remote/actor_broker.hpp"

namespace troupe::actors {

using protocols::peer_id;

/// Whether every other node of the job or cluster can reach the actor without this one.
bool actor_broker::is_common(const proxy& remote) {
  const peer_state* const peer = find_peer(remote.to.through);
  return remote.to.home == remote.to.through && peer != nullptr &&
         (peer->in_cluster || known_.universe.contains(peer->id));
}

void actor_broker::track_request(peer_state& to, const actor_message& mail) {
  const caf::message_id id{mail.label};
  const proxy* const requester = is_own(mail.sender) ? nullptr : proxy::of(mail.sender, known_);
  if (requester == nullptr && !is_own(mail.sender))
    return;
  const bool returns = requester != nullptr && requester->to.through == to.id &&
                       requester->to.home == to.id && proxy::of(mail.recipient).to.home == to.id;
  if (!returns &&
      (requester == nullptr || !is_common(*requester) || !is_common(proxy::of(mail.recipient)))) {
    asked_.insert_or_assign(key_of(mail.sender, id), open_request{to.id, mail.sender.get(), id});
    return;
  }
  // The answer will not come this way.
  settle_debt(mail.sender, id);
  if (returns)
    return;
  message_ptr notice = make_actor_message(protocols::message_kind::passed, requester->to.through,
                                          requester->to.number, mail.label);
  notice->header.sender = static_cast<std::uint64_t>(to.id);
  transmit(with(requester->to.through), std::move(notice));
}

void actor_broker::on_passed(peer_state& from, std::uint64_t requester, caf::message_id id,
                             peer_id to) {
  const peer_state::shown* const shown = from.exports.find(requester);
  const caf::strong_actor_ptr sender = shown != nullptr ? shown->watch.actor() : nullptr;
  const auto request = asked_.find(key_of(sender, id));
  if (request == asked_.end())
    return;
  // Notices come from different nodes, so a later one may be the first to arrive.
  open_request& open = request->second;
  open.early_passes.emplace_back(from.id, to);
  for (;;) {
    const auto next =
        std::ranges::find(open.early_passes, open.to, [](auto pass) { return pass.first; });
    if (next == open.early_passes.end())
      break;
    open.to = next->second;
    open.early_passes.erase(next);
  }
  open.kept = sender;
  if (open.to == known_.self)
    asked_.erase(request);
  else
    with(open.to);
}

/// The node that passed its request on may have gone, and with it the only pin.
caf::strong_actor_ptr actor_broker::find_requester(caf::actor_id id) const {
  const auto found = std::ranges::find_if(asked_, [&](const auto& entry) {
    return is_own(entry.second.kept) && entry.second.kept->id() == id;
  });
  return found != asked_.end() ? found->second.kept : nullptr;
}

void actor_broker::settle_debt(const caf::strong_actor_ptr& requester, caf::message_id id) {
  owed_.erase(key_of(requester, id));
  finish_draining_if_possible();
}

void actor_broker::fail_requests(peer_id lost, const fault& why) {
  absl::erase_if(asked_, [&](const auto& entry) {
    if (entry.second.to == lost)
      send_error(entry.second.sender.lock(), entry.second.id, to_caf_error(why),
                 known_.users.scheduling());
    return entry.second.to == lost;
  });
  absl::erase_if(owed_, [&](const auto& entry) { return entry.second == lost; });
  finish_draining_if_possible();
}

void actor_broker::forget_ended_requesters() {
  absl::erase_if(asked_, [](const auto& entry) {
    const caf::strong_actor_ptr sender = entry.second.sender.lock();
    return sender == nullptr || sender->get()->getf(is_terminated_flag);
  });
}

void actor_broker::finish_draining_if_possible() {
  if (draining_ != nullptr && owed_.empty())
    finish(known_, *std::exchange(draining_, nullptr));
}

} // namespace troupe::actors
