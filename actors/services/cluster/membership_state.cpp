#include "actors/services/cluster/membership_state.hpp"

#include <algorithm>
#include <ctime>
#include <set>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/services/cluster/forwarder.hpp"
#include "drivers/cluster/member_sockets.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

using clusters::departure;
using clusters::member_entry;

template <class Event>
void announce(const Event& event, const std::vector<caf::strong_actor_ptr>& watchers) {
  // A message can run code that adds a watcher.
  for (const caf::strong_actor_ptr& each : std::vector(watchers))
    notify(each, event);
}

/// The members of `one` that `other` lacks.
std::vector<member_entry> only_in(const clusters::view* one, const clusters::view* other) {
  std::set<peer> known;
  for (const member_entry& each : other != nullptr ? other->members : std::vector<member_entry>{})
    known.insert(each.id);
  std::vector<member_entry> rest = one != nullptr ? one->members : std::vector<member_entry>{};
  std::erase_if(rest, [&](const member_entry& each) { return known.contains(each.id); });
  return rest;
}

} // namespace

std::string address_of(const member_entry& member) {
  return drivers::record_of(member).address();
}

std::string describe_departure(const clusters::view& after, peer gone) {
  const auto how = after.removed.find(gone);
  if (how == after.removed.end())
    return "has been removed from the cluster";
  switch (how->second) {
  case departure::left:
    return "has closed its node";
  case departure::died:
    return "has ended without closing its node";
  case departure::fell_silent:
    return "has not answered, and has been removed from the cluster";
  case departure::declared_dead:
    break;
  }
  return "has been declared dead";
}

bool has_left_cleanly(const clusters::view& after, peer gone) {
  const auto how = after.removed.find(gone);
  return how != after.removed.end() && how->second == departure::left;
}

/// Each message to an entity calls this. The coarse clock is much cheaper, and lags by one tick at
/// most.
bool membership_state::serves() const noexcept {
  using namespace std::chrono;
  timespec coarse{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
  const clock::time_point until = serves_until_;
  return clock::time_point{seconds{coarse.tv_sec} + nanoseconds{coarse.tv_nsec} + 50ms} < until ||
         clock::now() < until;
}

membership_state::snapshot membership_state::get() const {
  const std::lock_guard lock{mutex_};
  snapshot now = latest_;
  now.summary.is_serving = now.summary.is_serving && serves();
  return now;
}

std::vector<member> membership_state::members() const {
  std::vector<member> listed;
  for (const member_entry& each : only_in(get().current.get(), nullptr))
    listed.push_back({each.id, address_of(each)});
  std::ranges::sort(listed, {}, &member::id);
  return listed;
}

void membership_state::publish(const snapshot& next) {
  const std::lock_guard announcing{announcing_};
  if (is_closed_)
    return;
  std::unique_lock lock{mutex_};
  identity_ = next.summary.self;
  const snapshot before = std::exchange(latest_, next);
  lock.unlock();
  for (watcher_list* const all : {&member_watchers_, &state_watchers_})
    std::erase_if(*all, has_ended);
  const clusters::view* const now = next.current.get();
  if (now != before.current.get() && !member_watchers_.empty()) {
    for (const member_entry& each : only_in(before.current.get(), now)) {
      const bool has_left = now != nullptr && has_left_cleanly(*now, each.id);
      announce(member_lost{each.id, has_left,
                           fmt::format("node {} at {} {}", to_string(each.id), address_of(each),
                                       now != nullptr ? describe_departure(*now, each.id)
                                       : each.id == before.summary.self
                                           ? "is this one, and must join again"
                                           : "is out of sight until this node has joined again")},
               member_watchers_);
    }
    for (const member_entry& each : only_in(now, before.current.get()))
      announce(member_joined{each.id, address_of(each)}, member_watchers_);
  }
  const auto essentials = [](const cluster_state& it) {
    return std::tie(it.self, it.view, it.is_serving);
  };
  if (essentials(next.summary) != essentials(before.summary))
    announce(next.summary, state_watchers_);
}

bool membership_state::add(watcher_list& all, const caf::strong_actor_ptr& watcher) const {
  if (is_closed_)
    return false;
  std::erase_if(all, has_ended);
  if (std::ranges::count(all, watcher) != 0)
    return false;
  all.push_back(watcher);
  return true;
}

void membership_state::watch_members(const caf::strong_actor_ptr& watcher) {
  const std::lock_guard announcing{announcing_};
  if (add(member_watchers_, watcher))
    for (const member& each : members())
      announce(member_joined{each.id, each.address}, {watcher});
}

void membership_state::watch_state(const caf::strong_actor_ptr& watcher) {
  const std::lock_guard announcing{announcing_};
  if (add(state_watchers_, watcher))
    announce(get().summary, {watcher});
}

caf::strong_actor_ptr membership_state::placement() const {
  const std::lock_guard lock{mutex_};
  return placement_;
}

void membership_state::set_placement(caf::strong_actor_ptr actor) {
  const std::lock_guard lock{mutex_};
  placement_.swap(actor);
}

void membership_state::close() {
  set_placement(nullptr);
  const std::lock_guard announcing{announcing_};
  is_closed_ = true;
  member_watchers_.clear();
  state_watchers_.clear();
  const std::lock_guard lock{mutex_};
  latest_ = {{.self = latest_.summary.self}};
}

} // namespace troupe::actors
