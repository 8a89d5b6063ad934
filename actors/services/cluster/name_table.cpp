#include "actors/services/cluster/name_table.hpp"

#include "actors/services/cluster/forwarder.hpp"
#include "actors/services/cluster/name_service.hpp"

namespace troupe::actors {

std::vector<std::string> name_table::all() const {
  std::vector<std::string> listed;
  for (const auto& each : names_)
    listed.push_back(each.first);
  return listed;
}

std::vector<asker> name_table::publish(const name_message& claim) {
  names_[claim.text] = {
      claim.actor, claim.interface,
      exit_watch{claim.actor,
                 [self = known_.share(owner_), name = withdraw_name{claim.text, claim.actor->id()}](
                     const caf::error& /*reason*/) { self.post(name); }}};
  std::vector<asker> served;
  for (const auto& [from, name] : seekers_)
    if (name == claim.text)
      served.push_back(from);
  std::erase_if(seekers_, [&](const auto& each) { return each.second == claim.text; });
  return served;
}

void name_table::withdraw(const withdraw_name& request) {
  const auto name = names_.find(request.name);
  if (name != names_.end() && (!request.of || request.of == name->second.actor->id()))
    names_.erase(name);
}

name_message name_table::seek(const asker& from, const std::string& name) {
  constexpr std::size_t most_listed = 32;
  if (const auto found = names_.find(name); found != names_.end())
    return {{}, 0, {}, {}, found->second.actor, found->second.interface};
  seekers_.emplace(from, name);
  name_message absent = refusal(errc::unknown_name, {});
  for (auto each = names_.begin(); each != names_.end() && absent.interface.size() < most_listed;
       ++each)
    absent.interface.insert(each->first);
  return absent;
}

void name_table::lose(peer id) {
  std::erase_if(seekers_, [&](const auto& each) { return each.first.first == id; });
}

void name_table::dismiss(const std::optional<std::string>& only) const {
  for (const auto& [name, each] : names_)
    if (!only || name == only)
      actors::dismiss(each.actor);
}

} // namespace troupe::actors
