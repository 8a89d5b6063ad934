#include "actors/services/remote/proxy_table.hpp"

#include <caf/actor_registry.hpp>
#include <caf/make_actor.hpp>

#include "actors/services/remote/actor_broker.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {
namespace {

/// A proxy is released one to two intervals after its last use. Keeping it that long saves
/// making one for each message.
std::chrono::nanoseconds sweep_interval(std::size_t proxies) noexcept {
  using namespace std::chrono_literals;
  return 50ms + 10us * proxies;
}

/// This many new proxies bring the next sweep forward, so that proxies cannot be made faster than
/// they are freed. Sweeping still costs constant time for each proxy.
std::uint64_t made_between_sweeps(std::size_t proxies) noexcept {
  return 1024 + proxies / 4;
}

} // namespace

using protocols::message_kind;
using protocols::peer_id;

caf::strong_actor_ptr proxy_table::make_proxy(const caf::node_id& node, caf::actor_id id,
                                              proxy::way to) {
  caf::actor_config config;
  return caf::make_actor<proxy, caf::strong_actor_ptr>(id, node, &known_.system, config, &known_,
                                                       known_.share(owner_), to, ++proxies_made_);
}

peer_state::import_entry& proxy_table::import_actor(peer_state& peer, const caf::node_id& node,
                                                    caf::actor_id id, proxy::way to) {
  if (peer_state::import_entry* const known = peer.imports.find(to.number)) [[likely]] {
    known->used = true;
    return *known;
  }
  peer_state::import_entry& imported = peer.imports.add(to.number);
  imported.proxy = make_proxy(node, id, to);
  handles_.add_proxy(imported.proxy);
  if (!sweep_at_)
    sweep_after(sweep_interval(handles_.proxies()));
  if (--proxies_until_sweep_ == 0)
    sweep_after({});
  return imported;
}

void proxy_table::sweep_after(std::chrono::nanoseconds delay) {
  if (sweep_at_)
    known_.progress.clocks().cancel(*sweep_at_, owner_);
  sweep_at_ = timers::clock::now() + delay;
  known_.progress.clocks().set(*sweep_at_, owner_);
}

caf::strong_actor_ptr proxy_table::receive_handle(peer_state& from,
                                                  const protocols::listed_handle& handle) {
  const caf::node_id node = seam::load_node(handle.node);
  if (!node || node == known_.own_node) {
    caf::strong_actor_ptr own = node ? handles_.find({node, handle.actor, nullptr}) : nullptr;
    // CAF looks for a local actor in its registry when it decodes the handle.
    if (own != nullptr)
      known_.system.registry().put(handle.actor, own);
    return_pin(from.id, handle.number);
    return own;
  }
  const peer_id home = handle.number < handle_table::passed_on ? from.id : handle.home;
  if (home == from.id || home == known_.self ||
      !(peers_.find_peer(home) != nullptr || known_.universe.contains(home))) {
    peer_state::import_entry& imported =
        import_actor(from, node, handle.actor, {from.id, handle.number, home});
    ++imported.pins;
    return imported.proxy;
  }
  // The actor's node can be reached, so the handle need not depend on the node that passed it on.
  peer_state& owner = peers_.find_or_add(home);
  peer_state::import_entry& imported =
      import_actor(owner, node, handle.actor, {home, handle.actor, home});
  if (imported.pins != 0) {
    return_pin(from.id, handle.number);
  } else {
    owner.adoptions.push_back({from.id, handle.number});
    peers_.send_notice(owner, message_kind::adopt, handle.actor, 0);
  }
  return imported.proxy;
}

void proxy_table::return_pin(peer_id to, std::uint64_t number) {
  peer_state* const peer = peers_.find_peer(to);
  if (peer == nullptr)
    return;
  if (peer_state::import_entry* const imported = peer->imports.find(number))
    ++imported->pins;
  else
    peers_.send_notice(*peer, message_kind::forget, number, 1);
}

void proxy_table::on_adopt(peer_state& peer, caf::actor_id id) {
  caf::strong_actor_ptr actor = handles_.find({known_.own_node, id, nullptr});
  if (actor == nullptr)
    actor = requests_.find_sender(known_.own_node, id);
  if (actor != nullptr)
    handles_.pin(peer, actor);
  peers_.send_notice(peer, message_kind::adopted, id, actor != nullptr ? 1 : 0);
  if (actor == nullptr)
    peers_.report_end(peer, id, caf::make_error(caf::exit_reason::unknown));
}

void proxy_table::on_adopted(peer_state& peer, caf::actor_id id, std::uint64_t pins) {
  if (peer.adoptions.empty())
    return transport_.break_link(peer.id, "an adoption was never asked for");
  if (pins != 0)
    return_pin(peer.id, id);
  return_pin(peer.adoptions.front().lender, peer.adoptions.front().number);
  peer.adoptions.pop_front();
}

void proxy_table::end_proxy(peer_state& peer, std::uint64_t number, const caf::error& reason,
                            const std::shared_ptr<const fault>& cut_off) {
  const auto entry = peer.imports.extract(number);
  if (!entry)
    return;
  peer_state::import_entry& imported = entry.mapped();
  handles_.forget_proxy(imported.proxy);
  proxy::of(imported.proxy).cut_off = cut_off;
  outbox_.drop_held(peer, imported);
  proxy::of(imported.proxy).end(reason, known_.users.scheduling());
}

/// A proxy that only this table holds gives back its pins. If a monitor, a link or an address still
/// names the proxy, it stays, to hear of the actor's end.
void proxy_table::release_idle(peer_state& peer) {
  std::vector<std::uint64_t> idle;
  for (auto& [number, imported] : peer.imports)
    if (!std::exchange(imported.used, false) && imported.proxy->strong_refs == 1)
      idle.push_back(number);
  std::ranges::sort(idle);
  for (const std::uint64_t number : idle) {
    peer_state::import_entry& imported = *peer.imports.find(number);
    if (imported.proxy->strong_refs != 1)
      continue;
    // In this order, since an address can turn into a handle and back meanwhile.
    const bool forget = imported.proxy->weak_refs == 1 && imported.proxy->strong_refs == 1;
    if (forget || imported.pins != 0)
      peers_.send_notice(peer, forget ? message_kind::forget : message_kind::release, number,
                         std::exchange(imported.pins, 0));
    if (forget) {
      handles_.forget_proxy(imported.proxy);
      peer.imports.extract(number);
    }
  }
}

void proxy_table::sweep() {
  for (const peer_id id : protocols::sorted_keys(peers_))
    release_idle(*peers_.find_peer(id));
  requests_.forget_ended_senders();
  proxies_until_sweep_ = made_between_sweeps(handles_.proxies() + requests_.open().size());
  if (handles_.proxies() == 0)
    sweep_at_.reset();
  else
    sweep_after(sweep_interval(handles_.proxies() + requests_.open().size()));
}

} // namespace troupe::actors
