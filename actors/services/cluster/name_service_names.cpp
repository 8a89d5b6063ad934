// A name service's names: of published actors, and of the types that peers may spawn.

#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/services/cluster/name_service.hpp"

namespace troupe::actors {
namespace {

std::string describe_interface(const std::set<std::string>& signatures) {
  return signatures.empty() ? "dynamically typed"
                            : fmt::format("typed as {}", fmt::join(signatures, ", "));
}

void send_shutdown(const caf::strong_actor_ptr& actor, const environment& known) {
  seam::enqueue(
      *actor->get(), caf::make_message_id(),
      caf::make_message(caf::exit_msg{{}, caf::make_error(caf::exit_reason::user_shutdown)}),
      known.users.scheduling());
}

} // namespace

/// Of two claims that cross, that of the lower peer wins; on one node, the earlier.
name_message name_service::judge_claim(const asker& from, const std::string& name) const {
  const bool contested = std::ranges::any_of(calls_, [&](const call_entry& work) {
    const call& asked = *work.second.asked;
    return asked.kind == call::type::publish && asked.question.text == name &&
           asker{known_.self, work.first} < from;
  });
  if (!contested && !names_.contains(name))
    return {};
  return {{}, 0, fmt::format("{} has that name", name_of(known_.self)), errc::name_taken};
}

/// The other may have agreed to this node's claim before it made its own.
void name_service::give_way_to(const asker& from, const std::string& name) {
  for_each_call([&](call_entry& work) {
    const call& asked = *work.second.asked;
    if (asked.kind == call::type::publish && asked.question.text == name &&
        from < asker{known_.self, work.first})
      refuse(work, errc::name_taken, fmt::format("{} has claimed that name", name_of(from.first)));
  });
}

void name_service::publish(const name_message& claim) {
  kept_actor& published = names_[claim.text] = {
      claim.actor, claim.interface,
      exit_watch{claim.actor,
                 [self = known_.share(this), name = withdraw_name{claim.text, claim.actor->id()}](
                     const caf::error& /*reason*/) { self.post(name); }}};
  std::erase_if(seekers_, [&](const auto& seeker) {
    if (seeker.second == claim.text)
      reply(seeker.first, found(published));
    return seeker.second == claim.text;
  });
  // A node that drains waits for every name, however late.
  if (std::ranges::any_of(calls_, [](const call_entry& work) {
        return work.second.asked->kind == call::type::dismiss;
      }))
    send_shutdown(claim.actor, known_);
}

void name_service::on(const withdraw_name& request) {
  const users_code inside;
  const auto name = names_.find(request.name);
  if (name == names_.end() || (request.of && request.of != name->second.actor->id()))
    return;
  names_.erase(name);
  if (names_.empty())
    dismiss_published();
}

/// Also ends the wait for that, once no name is left.
void name_service::dismiss_published() {
  for (const auto& [name, published] : names_)
    send_shutdown(published.actor, known_);
  for_each_call([&](call_entry& work) {
    if (names_.empty() && work.second.asked->kind == call::type::dismiss)
      conclude(work, known_.self, {});
  });
}

name_message name_service::found(const kept_actor& published) {
  return {{}, 0, {}, {}, published.actor, published.interface};
}

void name_service::seek(const asker& from, const std::string& name) {
  constexpr std::size_t most_listed = 32;
  if (const auto published = names_.find(name); published != names_.end())
    return reply(from, found(published->second));
  seekers_.emplace(from, name);
  name_message absent{{}, 0, {}, errc::unknown_name};
  for (auto each = names_.begin(); each != names_.end() && absent.interface.size() < most_listed;
       ++each)
    absent.interface.insert(each->first);
  reply(from, std::move(absent));
}

std::optional<std::string> name_service::mismatch(const call& asked,
                                                  const name_message& answer) const {
  if (asked.kind != call::type::lookup ||
      known_.system.assignable(answer.interface, asked.question.interface))
    return std::nullopt;
  return fmt::format("the handle is {}, but the actor is {}",
                     describe_interface(asked.question.interface),
                     describe_interface(answer.interface));
}

name_message name_service::spawn_for(const name_message& question) {
  const auto refusal = [&](errc code, const std::string& why) {
    return name_message{{}, 0, fmt::format("{} {}", name_of(known_.self), why), code};
  };
  const seam::logger_returned afterwards;
  try {
    auto made = known_.system.spawn<caf::strong_actor_ptr>(
        question.text, question.arguments, known_.users.scheduling(), true, &question.interface);
    if (made)
      return {{}, 0, {}, {}, std::move(*made)};
    if (made.error() == caf::sec::unexpected_actor_messaging_interface)
      return refusal(errc::wrong_interface,
                     "has such a type, but it is not " + describe_interface(question.interface));
    if (made.error() == caf::sec::cannot_spawn_actor_from_arguments)
      return refusal(errc::invalid_argument,
                     "has such a type, but it does not take the arguments " +
                         caf::to_string(question.arguments));
    return refusal(errc::unknown_name, "has no such type; add_actor_type registers one");
  } catch (const std::exception& failure) {
    return refusal(errc::invalid_argument, fmt::format("cannot make it: {}", failure.what()));
  }
}

} // namespace troupe::actors
