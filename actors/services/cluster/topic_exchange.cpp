#include "actors/services/cluster/topic_exchange.hpp"

#include <algorithm>
#include <iterator>

namespace troupe::actors {

using namespace std::chrono_literals;

void topic_exchange::follow(const membership_state::snapshot& now) {
  if (std::exchange(own_, now.summary.self) != now.summary.self) {
    members_.clear();
    newcomers_.clear();
  }
  if (!now.summary.is_serving)
    return;
  const bool has_rejoined = members_.empty();
  std::set<peer> next;
  std::set<peer> joined;
  for (const clusters::member_entry& each : now.current->members)
    if (each.id != own_)
      next.insert(each.id);
  std::ranges::set_difference(next, members_, std::inserter(joined, joined.end()));
  members_ = std::move(next);
  std::erase_if(newcomers_, [&](peer id) {
    return members_.contains(id) || now.current->removed.contains(id);
  });
  if (publishes_)
    ask_for_inlets(joined, [] {});
  if (has_rejoined)
    for (const auto& [topic, inlet] : topics_.inlets())
      tell_inlet(joined, topic, [] {});
}

/// A member that fails is asked again for as long as it is in the view.
void topic_exchange::ask_all(const std::set<peer>& members, const question& ask,
                             std::function<void()> then) {
  if (members.empty())
    return then();
  const auto left = std::make_shared<std::size_t>(members.size());
  const auto count = [left, last = std::make_shared<std::function<void()>>(std::move(then))] {
    if (--*left == 0)
      (*last)();
  };
  for (const peer each : members) {
    const auto again = [=, this](const caf::error& /*why*/) {
      self_.after(100ms,
                  [=, this] { members_.contains(each) ? ask_all({each}, ask, count) : count(); });
    };
    self_.with_placement_of(
        each, [=](const caf::actor& placement) { ask(placement, count, again); }, again);
  }
}

void topic_exchange::tell_inlet(const std::set<peer>& members, const std::string& topic,
                                std::function<void()> then) {
  ask_all(
      members,
      [=, this](const caf::actor& placement, const auto& done, const auto& failed) {
        self_.request(placement, caf::infinite, caf::join_atom_v, topic, topics_.inlet_of(topic))
            .then([=](bool /*taken*/) { done(); }, failed);
      },
      std::move(then));
}

void topic_exchange::ask_for_inlets(const std::set<peer>& members, std::function<void()> then) {
  ask_all(
      members,
      [this](const caf::actor& placement, const auto& done, const auto& failed) {
        self_.request(placement, caf::infinite, caf::publish_atom_v)
            .then([=](bool /*sent*/) { done(); }, failed);
      },
      std::move(then));
}

void topic_exchange::announce(const std::string& topic, std::function<void()> then) {
  std::set<peer> all = members_;
  all.insert(newcomers_.begin(), newcomers_.end());
  tell_inlet(all, topic, std::move(then));
}

void topic_exchange::when_informed(std::function<void()> then) {
  if (is_informed_)
    return then();
  waiting_.push_back(std::move(then));
  if (!std::exchange(publishes_, true))
    ask_for_inlets(members_, [this] {
      is_informed_ = true;
      for (const auto& each : std::exchange(waiting_, {}))
        each();
    });
}

void topic_exchange::inform(peer member, const caf::actor& placement) {
  if (!members_.contains(member) && newcomers_.size() < clusters::max_members)
    newcomers_.insert(member);
  for (const auto& [topic, inlet] : topics_.inlets())
    self_.send(placement, caf::join_atom_v, topic, inlet);
}

} // namespace troupe::actors
