#include "actors/services/remote/handle_table.hpp"

#include <algorithm>

#include <absl/hash/hash.h>
#include <caf/actor_registry.hpp>

#include "actors/services/remote/actor_broker.hpp"

namespace troupe::actors {
namespace {

std::size_t hash_of(const caf::node_id& node, caf::actor_id id) noexcept {
  return std::hash<caf::node_id>{}(node) + id;
}

} // namespace

std::uint64_t handle_table::number_of(const caf::strong_actor_ptr& actor) const noexcept {
  if (actor == nullptr || is_own(actor)) [[likely]]
    return actor != nullptr ? actor->id() : 0;
  // Not the proxy's address, which could be reused while messages for the old proxy are on their
  // way.
  const proxy* const remote = proxy::of(actor, known_);
  return passed_on |
         (remote != nullptr ? remote->serial
                            : absl::HashOf(seam::save_node(actor->node()), actor->id()));
}

std::uint64_t handle_table::pin(peer_state& peer, const caf::strong_actor_ptr& actor) {
  const std::uint64_t number = number_of(actor);
  peer_state::export_entry* const known = peer.exports.find(number);
  const bool is_new = known == nullptr;
  peer_state::export_entry& exported = is_new ? peer.exports.add(number) : *known;
  if (exported.pins++ != 0) [[likely]]
    return number;
  exported.kept = actor;
  if (number < passed_on) {
    own_actor& own = own_.try_emplace(number, own_actor{actor.get()}).first->second;
    own.exported_to += is_new ? 1 : 0;
    ++own.pinned_by;
  }
  if (is_new)
    exported.watch = {
        actor, [self = known_.share(owner_), id = peer.id, number](const caf::error& reason) {
          self.post(actor_ended{id, number, reason});
        }};
  return number;
}

void handle_table::list(peer_state& peer, actor_message& mail, const caf::strong_actor_ptr& actor) {
  const std::uint64_t number = pin(peer, actor);
  if (number < passed_on)
    return protocols::list_handle(mail.packed.bytes, {number, actor->id(), {}, own_node_});
  const proxy* const remote = proxy::of(actor, known_);
  protocols::list_handle(mail.packed.bytes,
                         {number, actor->id(),
                          remote != nullptr ? remote->to.home : protocols::peer_id{},
                          seam::save_node(actor->node())});
}

/// Null if the actor has ended, or belongs to another transport.
caf::strong_actor_ptr handle_table::find(const seam::packed::mention& handle) const {
  if (handle.actor != nullptr)
    return handle.actor;
  if (handle.node == known_.own_node) {
    const auto own = own_.find(handle.id);
    return own != own_.end() ? own->second.actor.lock() : nullptr;
  }
  for (auto [each, last] = proxies_.equal_range(hash_of(handle.node, handle.id)); each != last;
       ++each)
    if (each->second->id() == handle.id && each->second->node() == handle.node)
      return each->second;
  return nullptr;
}

void handle_table::unpin(peer_state& peer, std::uint64_t number, std::uint64_t pins, bool forget) {
  peer_state::export_entry* const found = peer.exports.find(number);
  if (found == nullptr)
    return;
  peer_state::export_entry& exported = *found;
  exported.pins -= std::min(pins, exported.pins);
  if (exported.pins != 0)
    return;
  // It may be the last reference, and the actor's end must find the tables in order.
  const caf::strong_actor_ptr last = std::move(exported.kept);
  if (forget)
    peer.exports.extract(number);
  if (number >= passed_on)
    return;
  const auto own = own_.find(number);
  own->second.pinned_by -= last != nullptr ? 1 : 0;
  if (forget && --own->second.exported_to == 0)
    own_.erase(own);
  tidy_registry(number);
}

/// CAF puts every handle that it serialises in its registry, where it would live for ever. caf::io
/// relies on that, so the entry stays if caf::io is loaded.
void handle_table::tidy_registry(caf::actor_id id) {
  const auto own = own_.find(id);
  if ((own == own_.end() || own->second.pinned_by == 0) && !known_.system.has_middleman())
    known_.system.registry().erase(id);
}

void handle_table::tidy_registry(const actor_message& mail) {
  for (const auto& handle : mail.packed.handles)
    if (handle.actor != nullptr)
      tidy_registry(handle.id);
}

void handle_table::forget_proxy(const caf::strong_actor_ptr& handle) {
  const auto [first, last] = proxies_.equal_range(hash_of(handle->node(), handle->id()));
  proxies_.erase(
      std::find_if(first, last, [&](const auto& each) { return each.second == handle.get(); }));
}

void handle_table::add_proxy(const caf::strong_actor_ptr& handle) {
  proxies_.emplace(hash_of(handle->node(), handle->id()), handle.get());
}

} // namespace troupe::actors
