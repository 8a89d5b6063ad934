// The way that the answer to an actor's request will take.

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
    requests_.ask(mail.sender, id, to.id);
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
  if (const auto holder = requests_.pass(sender, id, from.id, to); holder == known_.self)
    requests_.forget(sender, id);
  else if (holder)
    with(*holder);
}

void actor_broker::settle_debt(const caf::strong_actor_ptr& requester, caf::message_id id) {
  requests_.settle(requester, id);
  finish_draining_if_possible();
}

void actor_broker::fail_requests(peer_id lost, const fault& why) {
  for (const request_table::asked& each : requests_.lose(lost))
    send_error(each.sender.lock(), each.id, to_caf_error(why), known_.users.scheduling());
  finish_draining_if_possible();
}

void actor_broker::finish_draining_if_possible() {
  if (draining_ != nullptr && !requests_.owes())
    finish(known_, *std::exchange(draining_, nullptr));
}

} // namespace troupe::actors
