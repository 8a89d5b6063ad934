#include "actors/services/cluster/name_table.hpp"

#include <fmt/format.h>

#include "actors/services/cluster/forwarder.hpp"
#include "actors/services/cluster/name_service.hpp"

namespace troupe::actors {
namespace {

std::string describe_interface(const std::set<std::string>& signatures) {
  return signatures.empty() ? "dynamically typed"
                            : fmt::format("typed as {}", fmt::join(signatures, ", "));
}

} // namespace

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

name_message spawn_for(const environment& known, const std::string& self,
                       const name_message& question) {
  const auto refuse = [&](errc code, const std::string& why) {
    return refusal(code, fmt::format("{} {}", self, why));
  };
  const seam::logger_returned afterwards;
  try {
    auto made = known.system.spawn<caf::strong_actor_ptr>(
        question.text, question.arguments, known.users.scheduling(), true, &question.interface);
    if (made)
      return {{}, 0, {}, {}, std::move(*made)};
    if (made.error() == caf::sec::unexpected_actor_messaging_interface)
      return refuse(errc::wrong_interface,
                    "has such a type, but it is not " + describe_interface(question.interface));
    if (made.error() == caf::sec::cannot_spawn_actor_from_arguments)
      return refuse(errc::invalid_argument, "has such a type, but it does not take the arguments " +
                                                caf::to_string(question.arguments));
    return refuse(errc::unknown_name, "has no such type; add_actor_type registers one");
  } catch (const std::exception& failure) {
    return refuse(errc::invalid_argument, fmt::format("cannot make it: {}", failure.what()));
  }
}

std::optional<std::string> mismatch(caf::actor_system& system, const std::set<std::string>& wanted,
                                    const std::set<std::string>& actual) {
  if (system.assignable(actual, wanted))
    return std::nullopt;
  std::string why = fmt::format("the handle is {}, but the actor is {}", describe_interface(wanted),
                                describe_interface(actual));
  // That is CAF 0.17's name for a type that it does not know.
  if (why.find("<invalid-type") != std::string::npos)
    why += "; register the invalid type with add_message_type";
  return why;
}

} // namespace troupe::actors
