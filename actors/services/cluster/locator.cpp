#include "actors/services/cluster/locator.hpp"

#include <fmt/format.h>

#include "actors/services/remote/proxy.hpp"
#include "actors/transport/completion.hpp"
#include "protocols/cluster/placement.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_after = 50ms;

/// How long messages wait for a member to offer their role, as it may be starting just now.
constexpr auto offer_time = 1s;

/// How long messages wait in all, at the least.
constexpr auto least_search_time = 15s;

/// Whether trying again would bring the same.
bool is_final(errc code) noexcept {
  return code == errc::unknown_name || code == errc::wrong_interface ||
         code == errc::invalid_argument;
}

std::optional<peer> owner_in(const clusters::view& current, const followed& what) {
  return clusters::owner_of(current, what.name, clusters::shard_of(what.name, what.key));
}

protocols::fault no_host(const clusters::view& current, const std::string& role) {
  constexpr std::size_t most_listed = 20;
  std::vector<std::string> others;
  for (const auto& [each, hosts] : current.hosts)
    if (clusters::is_singleton(each) == clusters::is_singleton(role) && others.size() < most_listed)
      others.push_back(fmt::format("{:?}", clusters::name_in(each)));
  if (current.hosts.contains(role))
    return {errc::unknown_name, "every member that has it is draining"};
  return {errc::unknown_name,
          fmt::format("no member has added {}; they have {}", clusters::describe_role(role),
                      others.empty() ? "none" : fmt::to_string(fmt::join(others, ", ")))};
}

} // namespace

caf::behavior locator::make_behavior() {
  set_down_handler([this](const caf::down_msg& down) {
    if (down.source == server_placement_)
      leave_server();
  });
  return {
      [this](caf::tick_atom, std::uint64_t number) { run_timer(number); },
      [this](const cluster_state&) { follow_view(); },
      [this](caf::flush_atom) {
        const auto owner = owner_.lock();
        const auto leaving = from_.calls->home_of(current_sender());
        if (owner != nullptr && leaving)
          for (const caf::strong_actor_ptr& each : owner->followers())
            forwarder_of<follower>(each)->leave(leaving);
        return true;
      },
      // The connection stays, for the answers that are still to come.
      [this](caf::close_atom) {
        if (from_.membership == nullptr && current_sender() == server_placement_) {
          server_.reset();
          leave_server();
        }
        return true;
      },
      [this](caf::resolve_atom, const caf::strong_actor_ptr& handle) {
        auto* const wanted = forwarder_of<follower>(handle);
        if (wanted != nullptr && wanted->awaits_locator() &&
            searches_.emplace(wanted, search{handle}).second)
          advance(wanted);
      },
      [this](caf::subscribe_atom, const std::string& topic,
             const caf::strong_actor_ptr& subscriber) { subscribe(topic, subscriber); },
  };
}

void locator::on_exit() {
  while (!searches_.empty()) {
    follower* const first = searches_.begin()->first;
    end_search(first, first->refuse(node_closed(), follower::refusal::dropping));
  }
  if (server_)
    from_.calls->disconnect(*server_);
  server_placement_ = nullptr;
  connecting_.clear();
  cluster_actor::on_exit();
}

/// From now on messages wait for the next server.
void locator::leave_server() {
  server_placement_ = nullptr;
  const auto owner = owner_.lock();
  if (owner == nullptr)
    return;
  for (const caf::strong_actor_ptr& each : owner->followers())
    forwarder_of<follower>(each)->leave(std::nullopt);
  for (auto& [wanted, each] : searches_) {
    each.is_asking = false;
    each.attempt = 0;
  }
  for (const auto& [topic, inlet] : owner->topics().inlets())
    subscribe(topic, inlet);
}

void locator::follow_view() {
  const auto owner = owner_.lock();
  if (from_.membership == nullptr || owner == nullptr)
    return;
  now_ = from_.membership->get();
  const bool is_new_member = std::exchange(self_, now_.summary.self) != now_.summary.self;
  forget_ended_placements();
  for (const caf::strong_actor_ptr& each : owner->followers()) {
    follower& handle = *forwarder_of<follower>(each);
    handle.forget_if([&](const caf::strong_actor_ptr& /*target*/, peer its_owner) {
      return !now_.summary.is_serving || is_new_member ||
             (handle.what().kind == followed::type::role &&
              owner_in(*now_.current, handle.what()) != its_owner);
    });
  }
  // The member that has been asked may be the one that has gone.
  for (auto& [wanted, each] : searches_)
    each.is_asking = each.is_asking && wanted->what().kind != followed::type::role;
  advance_all();
}

void locator::advance_all() {
  for (auto next = searches_.begin(); next != searches_.end();)
    advance(next++->first);
}

void locator::advance(follower* wanted) {
  search& its = searches_.at(wanted);
  const followed& what = wanted->what();
  if (!std::exchange(has_retry_timer_, true))
    after(retry_after, [this] {
      has_retry_timer_ = false;
      advance_all();
    });
  if (from_.membership != nullptr)
    now_ = from_.membership->get();
  const clock::duration waited = clock::now() - its.began;
  // The actor's predecessor may take its time to stop.
  if (waited > std::max<clock::duration>(least_search_time,
                                         now_.current != nullptr ? 3 * now_.current->timeout : 0s) +
                   (now_.summary.is_serving ? from_.stop_time : 0s))
    return end_search(wanted, wanted->refuse(its.last, follower::refusal::dropping));
  if (from_.membership != nullptr && !now_.summary.is_serving) {
    its.last = outside_majority(now_.summary.self);
    return end_search(wanted, wanted->refuse(its.last, follower::refusal::of_requests));
  }
  if (its.is_asking)
    return;
  std::optional<peer> member = now_.summary.self;
  if (from_.membership != nullptr && what.kind == followed::type::role)
    member = owner_in(*now_.current, what);
  if (!member)
    return end_search(wanted,
                      waited >= offer_time && wanted->refuse(no_host(*now_.current, what.name),
                                                             follower::refusal::of_all));
  its.is_asking = true;
  const std::uint64_t attempt = its.attempt = ++attempts_;
  const auto then = [=, this](peer asked, const caf::actor& placement) {
    if (find(wanted, attempt) != nullptr)
      ask(*wanted, asked, placement, attempt);
  };
  const auto otherwise = [=, this](const caf::error& why) {
    note_failure(wanted, fault_of(why), attempt);
  };
  if (from_.membership == nullptr || member == now_.summary.self)
    with_server(then, otherwise);
  else
    with_placement_of(*member, std::bind_front(then, *member), otherwise);
}

void locator::ask(follower& wanted, peer member, const caf::actor& placement,
                  std::uint64_t attempt) {
  const followed& what = wanted.what();
  const auto then = [this, wanted = &wanted, member, attempt](const caf::actor& found) {
    conclude(wanted, found, member, attempt);
  };
  const auto otherwise = [this, wanted = &wanted, attempt](const caf::error& why) {
    note_failure(wanted, fault_of(why), attempt);
  };
  if (what.kind == followed::type::name)
    return from_.calls->lookup(server_, what).then(this, then, otherwise);
  request(placement, caf::infinite, caf::get_atom_v, now_.summary.view,
          static_cast<std::uint8_t>(what.kind), what.name, what.key, what.interface.has_value(),
          what.interface.value_or(std::set<std::string>{}))
      .then(
          // An error may come of a full queue, so a refusal that is final comes as an answer.
          [=, this, wanted = &wanted](const caf::actor& found, std::uint8_t code,
                                      const std::string& cause) {
            if (found)
              then(found);
            else if (find(wanted, attempt) != nullptr)
              end_search(wanted, wanted->refuse({errc{code}, cause}, follower::refusal::of_all));
          },
          otherwise);
}

locator::search* locator::find(follower* wanted, std::uint64_t attempt) {
  const auto found = searches_.find(wanted);
  return found != searches_.end() && found->second.attempt == attempt ? &found->second : nullptr;
}

void locator::conclude(follower* wanted, const caf::actor& found, peer owner,
                       std::uint64_t attempt) {
  search* const its = find(wanted, attempt);
  if (its == nullptr)
    return;
  its->is_asking = false;
  const auto target = caf::actor_cast<caf::strong_actor_ptr>(found);
  if (target == nullptr || target == its->handle)
    return note_failure(wanted, {errc::invalid_argument, "it leads back to itself"}, attempt);
  if (wanted->deliver_to(target, owner))
    return end_search(wanted, true);
  // Messages still wait: the target has ended, or has been forgotten meanwhile.
  its->began = has_ended(target) ? its->began : clock::now();
  if (!has_ended(target))
    advance(wanted);
}

void locator::note_failure(follower* wanted, const protocols::fault& why, std::uint64_t attempt) {
  search* const its = find(wanted, attempt);
  if (its == nullptr)
    return;
  its->is_asking = false;
  its->last = why;
  if (is_final(why.code))
    end_search(wanted, wanted->refuse(why, follower::refusal::of_all));
  // The member that has answered first may have gone just then.
  else if (from_.membership == nullptr &&
           (why.code == errc::no_quorum || (why.code == errc::cannot_join && failed_connects_ > 2)))
    end_search(wanted, wanted->refuse(why, follower::refusal::of_requests));
}

void locator::end_search(follower* wanted, bool is_over) {
  if (!is_over)
    return;
  // The follower keeps its directory alive.
  const auto ended = searches_.extract(wanted);
  owner_.lock()->note_located();
}

/// A member is its own server.
void locator::with_server(std::function<void(peer, const caf::actor&)> then, on_failure otherwise) {
  if (from_.membership != nullptr) {
    if (const auto own = caf::actor_cast<caf::actor>(from_.membership->placement()))
      then(from_.membership->get().summary.self, own);
  } else if (server_placement_ &&
             !has_ended(caf::actor_cast<caf::strong_actor_ptr>(server_placement_))) {
    then(*server_, server_placement_);
  } else if (connecting_.emplace_back(std::move(then), std::move(otherwise));
             connecting_.size() == 1) {
    connect();
  }
}

void locator::connect() {
  const auto fail = [this](const caf::error& why) {
    ++failed_connects_;
    for (const auto& each : std::exchange(connecting_, {}))
      each.second(why);
  };
  const auto adopt = [this](const caf::actor& placement) {
    // The last one has ended, but its down message has yet to come.
    if (server_placement_)
      leave_server();
    server_placement_ = placement;
    failed_connects_ = 0;
    monitor(placement);
    forget_ended_placements();
    for (const auto& each : std::exchange(connecting_, {}))
      each.first(*server_, placement);
  };
  const auto greet = [=, this](const caf::actor& placement) {
    request(placement, caf::infinite, caf::connect_atom_v)
        .then(
            [=](bool is_taken) {
              is_taken ? adopt(placement)
                       : fail(to_caf_error({errc::closed, "its server is leaving"}));
            },
            fail);
  };
  if (const auto before = std::exchange(server_, std::nullopt))
    from_.calls->disconnect(*before);
  from_.calls->connect(from_.addresses)
      .then(
          this, [=, this](peer server) { with_placement_of(*(server_ = server), greet, fail); },
          fail);
}

/// It tries for as long as the topic has a subscriber here.
void locator::subscribe(const std::string& topic, const caf::strong_actor_ptr& to_tell) {
  const auto owner = owner_.lock();
  const caf::strong_actor_ptr inlet = owner != nullptr ? owner->topics().inlet_of(topic) : nullptr;
  if (inlet == nullptr)
    return;
  const auto again = [=, this](const caf::error& /*why*/) {
    after(4 * retry_after, [=, this] { subscribe(topic, to_tell); });
  };
  with_server(
      [=, this](peer /*server*/, const caf::actor& placement) {
        request(placement, caf::infinite, caf::subscribe_atom_v, topic, inlet)
            .then([=](bool /*done*/) { notify(to_tell, subscribed{topic}); }, again);
      },
      again);
}

} // namespace troupe::actors
