#include "protocols/cluster/pending_changes.hpp"

#include <algorithm>

namespace troupe::clusters {
namespace {

bool is_host(const view& current, const std::string& role, peer id) {
  const auto found = current.hosts.find(role);
  return found != current.hosts.end() && std::ranges::count(found->second, id) != 0;
}

void add_offers(view& next, const change_request& asked) {
  for (const std::string& role : asked.offers)
    if (!is_host(next, role, asked.who.id))
      next.hosts[role].push_back(asked.who.id);
}

} // namespace

bool grants(const view& current, const change_request& asked) {
  const auto rank = current.rank_of(asked.who.id);
  return !rank ||
         (!asked.is_leaving && (current.members[*rank].is_draining || !asked.who.is_draining) &&
          std::ranges::all_of(asked.offers, [&](const std::string& role) {
            return is_host(current, role, asked.who.id);
          }));
}

void pending_changes::add(const change_request& heard, const view& current, time_point until) {
  for (const auto& [id, how] : heard.dead)
    if (current.rank_of(id) && (!dead_.contains(id) || dead_.at(id) == departure::declared_dead))
      dead_[id] = how;
  if (!current.rank_of(heard.who.id)) {
    if (heard.who.id != peer{} && !has_departed(heard.who.id) && applicants_.size() < max_members)
      applicants_.insert_or_assign(heard.who.id, applicant{heard, until});
  } else if (!grants(current, heard)) {
    // A member's requests only grow, and they may overtake each other.
    change_request& all = requests_.try_emplace(heard.who.id, heard).first->second;
    all.offers.insert(heard.offers.begin(), heard.offers.end());
    all.who.is_draining = all.who.is_draining || heard.who.is_draining;
    all.is_leaving = all.is_leaving || heard.is_leaving;
  }
}

void pending_changes::settle(const view& current, time_point now) {
  for (const auto& [id, how] : current.removed)
    if (!has_departed(id))
      departed_.push_back(id);
  while (departed_.size() > max_members)
    departed_.pop_front();
  std::erase_if(dead_, [&](const auto& each) { return !current.rank_of(each.first); });
  std::erase_if(requests_, [&](const auto& each) { return grants(current, each.second); });
  std::erase_if(applicants_, [&](const auto& each) {
    return now >= each.second.until || current.rank_of(each.first) || has_departed(each.first);
  });
}

/// Only a member that is sure to have stopped is removed while it may hold a lease.
std::optional<departure> pending_changes::fate_of(peer id, bool has_lease, bool is_silent) const {
  if (const auto asked = requests_.find(id); asked != requests_.end() && asked->second.is_leaving)
    return departure::left;
  if (const auto known = dead_.find(id);
      known != dead_.end() && (known->second != departure::declared_dead || !has_lease))
    return known->second;
  return is_silent && !has_lease ? std::optional{departure::fell_silent} : std::nullopt;
}

decision pending_changes::apply(const view& current, const lease_times& leases,
                                const member_set& silent, bool admits) const {
  decision made{current};
  view& next = made.next;
  next.members.clear();
  next.removed.clear();
  for (std::size_t rank = 0; rank < current.members.size(); ++rank) {
    const member_entry& each = current.members[rank];
    if (const auto fate = fate_of(each.id, leases[rank] != 0, silent.contains(rank))) {
      next.removed.emplace(each.id, *fate);
      continue;
    }
    next.members.push_back(each);
    made.leases.push_back(leases[rank]);
    if (const auto asked = requests_.find(each.id); asked != requests_.end()) {
      next.members.back().is_draining = each.is_draining || asked->second.who.is_draining;
      add_offers(next, asked->second);
    }
  }
  for (auto& [role, hosts] : next.hosts)
    std::erase_if(hosts, [&](peer id) { return next.removed.contains(id); });
  std::erase_if(next.hosts, [](const auto& each) { return each.second.empty(); });
  // Those who stay must remain a quorum, in case the newcomers never turn up.
  const std::size_t most = admits ? std::min(max_members, 2 * next.members.size()) : 0;
  for (auto each = applicants_.begin(); each != applicants_.end() && next.members.size() < most;
       ++each) {
    next.members.push_back(each->second.asked.who);
    made.leases.push_back(0);
    add_offers(next, each->second.asked);
  }
  return made;
}

} // namespace troupe::clusters
