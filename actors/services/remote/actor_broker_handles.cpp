// The life of a handle that crosses nodes: its pins, its proxy, and the news of its end.

#include <absl/hash/hash.h>
#include <caf/actor_registry.hpp>
#include <caf/make_actor.hpp>

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/actor_broker.hpp"

namespace troupe::actors {
namespace {

using protocols::message_kind;
using protocols::peer_id;

/// Marks the number of an actor that is not this node's own.
constexpr std::uint64_t passed_on = std::uint64_t{1} << 63;

std::size_t hash_of(const caf::node_id& node, caf::actor_id id) noexcept {
  return std::hash<caf::node_id>{}(node) + id;
}

/// A proxy is released between one and two of these after its last use. Keeping it that long saves
/// making one for each message.
std::chrono::nanoseconds sweep_interval(std::size_t proxies) noexcept {
  using namespace std::chrono_literals;
  return 50ms + 10us * proxies;
}

/// So many new proxies bring the next sweep forward, or else they could come faster than they go.
/// Its cost is then still a constant for each.
std::uint64_t made_between_sweeps(std::size_t proxies) noexcept {
  return 1024 + proxies / 4;
}

} // namespace

bool actor_broker::is_own(const caf::strong_actor_ptr& actor) const noexcept {
  return seam::is_of(actor, known_.own_node);
}

std::uint64_t actor_broker::number_of(const caf::strong_actor_ptr& actor) const noexcept {
  if (actor == nullptr || is_own(actor)) [[likely]]
    return actor != nullptr ? actor->id() : 0;
  // An address would come round again while actor messages for its last owner are on their way.
  const proxy* const remote = proxy::of(actor, known_);
  return passed_on |
         (remote != nullptr ? remote->serial
                            : absl::HashOf(seam::save_node(actor->node()), actor->id()));
}

/// Pins `actor` once for `peer`, and returns its number.
std::uint64_t actor_broker::show(peer_state& peer, const caf::strong_actor_ptr& actor) {
  const std::uint64_t number = number_of(actor);
  peer_state::shown* const known = peer.exports.find(number);
  const bool is_new = known == nullptr;
  peer_state::shown& shown = is_new ? peer.exports.add(number) : *known;
  if (shown.pins++ != 0) [[likely]]
    return number;
  shown.kept = actor;
  if (number < passed_on) {
    own_actor& own = own_.try_emplace(number, own_actor{actor.get()}).first->second;
    own.shown_to += is_new ? 1 : 0;
    ++own.pinned_by;
  }
  if (is_new)
    shown.watch = {actor,
                   [self = known_.share(this), id = peer.id, number](const caf::error& reason) {
                     self.post(actor_ended{id, number, reason});
                   }};
  return number;
}

void actor_broker::list(peer_state& peer, actor_message& mail, const caf::strong_actor_ptr& actor) {
  const std::uint64_t number = show(peer, actor);
  if (number < passed_on)
    return protocols::list_handle(mail.packed.bytes, {number, actor->id(), {}, own_node_});
  const proxy* const remote = proxy::of(actor, known_);
  protocols::list_handle(mail.packed.bytes,
                         {number, actor->id(), remote != nullptr ? remote->to.home : peer_id{},
                          seam::save_node(actor->node())});
}

/// Null if the actor has ended, or belongs to another transport.
caf::strong_actor_ptr actor_broker::find(const seam::packed::mention& handle) const {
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

void actor_broker::unpin(peer_state& peer, std::uint64_t number, std::uint64_t pins, bool forget) {
  if (peer.exports.find(number) == nullptr)
    return;
  peer_state::shown& shown = *peer.exports.find(number);
  shown.pins -= std::min(pins, shown.pins);
  if (shown.pins != 0)
    return;
  // It may be the last reference, and the actor's end must find the tables in order.
  const caf::strong_actor_ptr last = std::move(shown.kept);
  if (forget)
    peer.exports.extract(number);
  if (number >= passed_on)
    return;
  const auto own = own_.find(number);
  own->second.pinned_by -= last != nullptr ? 1 : 0;
  if (forget && --own->second.shown_to == 0)
    own_.erase(own);
  tidy_registry(number);
}

/// CAF puts every handle that it serialises in its registry, where it would live for ever. caf::io
/// relies on that, so beside it the entry stays.
void actor_broker::tidy_registry(caf::actor_id id) {
  const auto own = own_.find(id);
  if ((own == own_.end() || own->second.pinned_by == 0) && !known_.system.has_middleman())
    known_.system.registry().erase(id);
}

void actor_broker::on(actor_ended ended) {
  const users_code inside;
  const auto entry = peers_.find(ended.id);
  if (entry == peers_.end())
    return;
  peer_state& peer = entry->second;
  peer_state::shown* const shown = peer.exports.find(ended.number);
  if (shown == nullptr)
    return;
  if (const auto actor = shown->watch.actor();
      actor != nullptr && peer.held_by_sender.contains(actor.get())) {
    shown->ended = std::move(ended.reason);
    return;
  }
  report_end(peer, ended.number, ended.reason);
  unpin(peer, ended.number, shown->pins, true);
}

void actor_broker::report_end(peer_state& peer, std::uint64_t number, const caf::error& reason) {
  auto mail = make_actor_message(message_kind::ended, peer.id, number);
  try {
    mail->element = seam::make_element(caf::make_message(reason));
    pack_into(*mail, known_.system, mail->element->content());
  } catch (const error& failure) {
    return report_end(peer, number, to_caf_error({errc::undecodable, failure.what()}));
  }
  mail->cost = 0;
  transmit(peer, std::move(mail));
}

caf::strong_actor_ptr actor_broker::make_proxy(const caf::node_id& node, caf::actor_id id,
                                               proxy::way to) {
  caf::actor_config config;
  return caf::make_actor<proxy, caf::strong_actor_ptr>(id, node, &known_.system, config, &known_,
                                                       known_.share(this), to, ++proxies_made_);
}

peer_state::seen& actor_broker::see(peer_state& peer, const caf::node_id& node, caf::actor_id id,
                                    proxy::way to) {
  if (peer_state::seen* const known = peer.imports.find(to.number)) [[likely]] {
    known->used = true;
    return *known;
  }
  peer_state::seen& seen = peer.imports.add(to.number);
  seen.proxy = make_proxy(node, id, to);
  proxies_.emplace(hash_of(node, id), seen.proxy.get());
  if (!sweep_at_)
    sweep_after(sweep_interval(proxies_.size()));
  if (--proxies_until_sweep_ == 0)
    sweep_after({});
  return seen;
}

void actor_broker::sweep_after(std::chrono::nanoseconds delay) {
  if (sweep_at_)
    known_.progress.clocks().cancel(*sweep_at_, this);
  sweep_at_ = timers::clock::now() + delay;
  known_.progress.clocks().set(*sweep_at_, this);
}

caf::strong_actor_ptr actor_broker::receive_handle(peer_state& from,
                                                   const protocols::listed_handle& handle) {
  const caf::node_id node = seam::load_node(handle.node);
  if (!node || node == known_.own_node) {
    caf::strong_actor_ptr own = node ? find({node, handle.actor, nullptr}) : nullptr;
    // That is where CAF looks for it.
    if (own != nullptr)
      known_.system.registry().put(handle.actor, own);
    return_pin(from.id, handle.number);
    return own;
  }
  const peer_id home = handle.number < passed_on ? from.id : handle.home;
  if (home == from.id || home == known_.self ||
      !(peers_.contains(home) || known_.universe.contains(home))) {
    peer_state::seen& seen = see(from, node, handle.actor, {from.id, handle.number, home});
    ++seen.pins;
    return seen.proxy;
  }
  // Its own node can be reached, so the handle need not depend on the one that passed it on.
  peer_state& owner = with(home);
  peer_state::seen& seen = see(owner, node, handle.actor, {home, handle.actor, home});
  if (seen.pins != 0) {
    return_pin(from.id, handle.number);
  } else {
    owner.adoptions.push_back({from.id, handle.number});
    say(owner, message_kind::adopt, handle.actor, 0);
  }
  return seen.proxy;
}

void actor_broker::return_pin(peer_id to, std::uint64_t number) {
  const auto peer = peers_.find(to);
  if (peer == peers_.end())
    return;
  if (peer_state::seen* const seen = peer->second.imports.find(number))
    ++seen->pins;
  else
    say(peer->second, message_kind::forget, number, 1);
}

void actor_broker::on_adopt(peer_state& peer, caf::actor_id id) {
  caf::strong_actor_ptr actor = find({known_.own_node, id, nullptr});
  if (actor == nullptr)
    actor = requests_.find_sender(known_.own_node, id);
  if (actor != nullptr)
    show(peer, actor);
  say(peer, message_kind::adopted, id, actor != nullptr ? 1 : 0);
  if (actor == nullptr)
    report_end(peer, id, caf::make_error(caf::exit_reason::unknown));
}

void actor_broker::on_adopted(peer_state& peer, caf::actor_id id, std::uint64_t pins) {
  if (peer.adoptions.empty())
    return break_link(peer, "an adoption was never asked for");
  if (pins != 0)
    return_pin(peer.id, id);
  return_pin(peer.adoptions.front().lender, peer.adoptions.front().number);
  peer.adoptions.pop_front();
}

void actor_broker::forget_proxy(const caf::strong_actor_ptr& handle) {
  auto each = proxies_.find(hash_of(handle->node(), handle->id()));
  while (each->second != handle.get())
    ++each;
  proxies_.erase(each);
}

void actor_broker::end_proxy(peer_state& peer, std::uint64_t number, const caf::error& reason,
                             const std::shared_ptr<const fault>& cut_off) {
  const auto entry = peer.imports.extract(number);
  if (!entry)
    return;
  peer_state::seen& seen = entry.mapped();
  forget_proxy(seen.proxy);
  proxy::of(seen.proxy).cut_off = cut_off;
  while (auto held = seen.window.next(protocols::open_window)) {
    const message_ptr mail = note_unheld(peer, std::move(*held));
    unqueue(peer, mail->cost);
    drop(*mail);
  }
  proxy::of(seen.proxy).end(reason, known_.users.scheduling());
}

/// A proxy that only this table holds gives back its pins. One that monitors, links or addresses
/// still name stays, to hear of the end.
void actor_broker::on(timeout /*sweep*/) {
  const users_code inside;
  for (auto& [id, peer] : peers_) {
    for (auto next = peer.imports.begin(); next != peer.imports.end();) {
      const auto entry = next++;
      peer_state::seen& seen = entry->second;
      if (std::exchange(seen.used, false) || seen.proxy->strong_refs != 1)
        continue;
      // In this order, since an address can turn into a handle and back meanwhile.
      const bool forget = seen.proxy->weak_refs == 1 && seen.proxy->strong_refs == 1;
      if (forget || seen.pins != 0)
        say(peer, forget ? message_kind::forget : message_kind::release, entry->first,
            std::exchange(seen.pins, 0));
      if (forget) {
        forget_proxy(seen.proxy);
        peer.imports.extract(entry->first);
      }
    }
  }
  requests_.forget_ended_senders();
  proxies_until_sweep_ = made_between_sweeps(proxies_.size() + requests_.open().size());
  if (proxies_.empty())
    sweep_at_.reset();
  else
    sweep_after(sweep_interval(proxies_.size() + requests_.open().size()));
}

} // namespace troupe::actors
