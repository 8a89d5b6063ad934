#include "actors/services/cluster/member_table.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/cluster/member_sockets.hpp"
#include "drivers/control/control_plane.hpp"
#include "protocols/cluster/membership.hpp"
#include "protocols/cluster/placement.hpp"

namespace troupe::actors {

using clusters::member_entry;

std::string member_table::name_of(peer id) const {
  const auto member = addresses_.find(id);
  return known_.partitions.name_of(id) +
         (member != addresses_.end() ? " at " + member->second : "");
}

member_table::change member_table::install(const view_installed& news) {
  change made;
  std::map<peer, std::string> next;
  for (const member_entry& each : news.current->members) {
    const bool is_older = !next.contains(known_.self);
    if (auto known = addresses_.extract(each.id)) {
      next.insert(std::move(known));
      continue;
    }
    next.emplace(each.id, address_of(each));
    made.joined.push_back(each.id);
    if (each.id == known_.self)
      continue;
    const auto reached = news.reached_at.find(each.id);
    known_.control.meet(drivers::record_of(each), reached != news.reached_at.end()
                                                      ? std::optional{reached->second}
                                                      : std::nullopt);
    if (is_older)
      made.to_greet.push_back(each.id);
  }
  for (const auto& [id, address] : addresses_)
    made.removed.emplace(id, name_of(id));
  addresses_ = std::move(next);
  std::erase_if(unlinked_, [&](peer id) { return !addresses_.contains(id); });
  return made;
}

void member_table::note_link_end(peer id) {
  clients_.erase(id);
  if (addresses_.contains(id) && unlinked_.insert(id).second)
    state_.post(
        [id](clusters::membership& protocol, auto now) { protocol.note_unlinked(id, now); });
}

std::optional<fault> member_table::declare_dead(const std::set<std::string>& names) const {
  const membership_state::snapshot now = state_.get();
  if (now.current == nullptr)
    return fault{errc::no_quorum, name_of(known_.self) + " is in no cluster just now"};
  std::vector<peer> dead;
  for (const std::string& typed : names) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
    const auto named = std::ranges::find_if(now.current->members, [&](const member_entry& each) {
      const drivers::member_record listed = drivers::record_of(each);
      return to_string(each.id) == name ||
             std::ranges::count(listed.at.endpoints(), name, &drivers::ip_endpoint::text) != 0;
    });
    if (named == now.current->members.end()) {
      std::vector<std::string> silent;
      for (const peer each : now.unreachable)
        silent.push_back(name_of(each));
      return fault{
          errc::unknown_name,
          fmt::format(
              "no member has the identity or address {:?}; those that do not answer are: {}", typed,
              silent.empty() ? "none" : fmt::to_string(fmt::join(silent, ", ")))};
    }
    if (std::ranges::count(now.unreachable, named->id) == 0)
      return fault{errc::invalid_argument,
                   name_of(named->id) + " is answering, and so is not dead"};
    dead.push_back(named->id);
  }
  state_.post([dead](clusters::membership& protocol, auto time) {
    for (const peer each : dead)
      protocol.note_dead(each, clusters::departure::declared_dead, time);
  });
  return std::nullopt;
}

protocols::node_report member_table::describe(const protocols::traffic& so_far) const {
  const membership_state::snapshot now = state_.get();
  protocols::node_report report{.id = to_string(known_.self),
                                .address = known_.own_address,
                                .clients = clients_.size(),
                                .traffic = so_far,
                                .state = now.summary};
  if (now.current == nullptr)
    return report;
  for (const peer each : now.unreachable)
    report.unreachable.push_back(address_of(now.current->members[*now.current->rank_of(each)]));
  for (const auto& [role, hosts] : now.current->hosts) {
    const std::string name{clusters::name_in(role)};
    if (std::ranges::count(hosts, known_.self) == 0)
      continue;
    if (!clusters::is_singleton(role))
      report.entity_types.push_back(name);
    else if (clusters::owner_of(*now.current, role, 0) == known_.self)
      report.singletons.push_back(name);
  }
  return report;
}

} // namespace troupe::actors
