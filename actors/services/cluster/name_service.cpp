#include "actors/services/cluster/name_service.hpp"

#include <caf/actor_registry.hpp>
#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/services/cluster/interfaces.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {
namespace {

std::string list_of(const std::set<std::string>& names) {
  constexpr std::size_t most = 20;
  std::vector<std::string> shown;
  for (auto each = names.begin(); each != names.end() && shown.size() < most; ++each)
    shown.push_back(fmt::format("{:?}", *each));
  return names.empty()
             ? "none"
             : fmt::format("{}{}", fmt::join(shown, ", "), names.size() > most ? ", ..." : "");
}

/// Spawns an actor of the type that `question` names. Errors call this node `self`.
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

} // namespace

name_service::name_service(caf::actor_config& config, const service_context& transport,
                           actor_broker* broker, membership_state* membership)
    : service_actor{config, transport}, broker_{broker}, membership_{*membership},
      keeps_system_alive_{!known_.settings.listen.empty()} {
  broker->adopt(this);
  // A service goes on after `caf_main` has returned, even with no actor.
  if (keeps_system_alive_)
    known_.system.registry().inc_running();
}

void name_service::on(start_operation request) {
  const users_code inside;
  request.op->stage = operation::phase::waiting;
  begin({static_cast<call_operation*>(request.op)->asked, request.op});
}

void name_service::begin(pending_call made) {
  const std::uint64_t number = calls_.add(std::move(made));
  pending_call& entry = calls_.at(number);
  entry.number = number;
  const call& asked = *entry.asked;
  if (closed_)
    return refuse(entry, errc::closed, node_closed().cause);
  if (asked.kind == call::type::connect)
    return;
  if (asked.kind == call::type::dismiss) {
    names_.dismiss();
    return report_if_dismissed();
  }
  if (!known_.serves() &&
      (asked.kind == call::type::publish || (asked.kind == call::type::lookup && !asked.where)))
    return refuse(entry, errc::no_quorum, outside_majority(known_.self).cause);
  if (asked.where) {
    ask(entry, *asked.where);
  } else if (known_.is_member) {
    for (const auto& [id, address] : members_.members())
      ask(entry, id);
    // A node that has yet to be admitted asks itself, so that the call gets an answer.
    if (members_.members().empty())
      ask(entry, known_.self);
  } else if (asked.kind == call::type::lookup) {
    for (int rank = 0; rank < known_.universe.size; ++rank)
      ask(entry, known_.universe.peer_of(rank));
  }
  if (entry.awaited.empty())
    on_all_answered(entry);
}

void name_service::ask(pending_call& work, peer whom) {
  const call& asked = *work.asked;
  name_message question{asked.question.kind, work.number, asked.question.text};
  if (asked.kind == call::type::spawn || asked.kind == call::type::declare_dead) {
    question.interface = asked.question.interface;
    question.arguments = asked.question.arguments;
  }
  work.awaited.insert(whom);
  if (!asked.where && members_.is_unlinked(whom))
    return;
  work.sent_to.insert(whom);
  tell(broker_, send_name_message{whom, std::move(question)});
}

void name_service::on(const view_installed& news) {
  const users_code inside;
  if (closed_)
    return;
  const member_table::change made = members_.install(news);
  for (const peer each : made.to_greet)
    tell(broker_, send_name_message{each, {name_message_kind::join, 0}});
  for (const peer each : made.joined)
    ask_newcomer(each);
  for (const auto& [from, name] : std::exchange(early_claims_, {}))
    serve(from, {name_message_kind::claim, from.second, name}, {});
  for (const auto& removed : made.removed) {
    const peer each = removed.first;
    const std::string why = describe_departure(*news.current, each);
    const bool has_left = has_left_cleanly(*news.current, each);
    known_.control.dismiss(
        each, {has_left ? protocols::loss::kind::left : protocols::loss::kind::crashed, why});
    for_each_call([&](pending_call& work) {
      if (!has_left && work.asked->kind == call::type::describe && work.awaited.contains(each))
        work.lost.insert(removed.second);
    });
    stop_asking(each, {errc::peer_lost, fmt::format("{} {}", members_.name_of(each), why)});
  }
}

/// Clients are cut off only after a delay, since a lease may come back at once after a pause of the
/// whole machine.
void name_service::on(lease_ended /*news*/) {
  known_.progress.clocks().set(
      timers::clock::now() + clusters::timing{known_.settings.failure_timeout}.period * 4, this);
}

/// Cuts off the clients if the lease has not come back, so that they look for a member that serves.
void name_service::on(timeout /*timer*/) {
  if (known_.serves() || closed_)
    return;
  for (const peer each : std::set(members_.clients()))
    transport_.break_link(each, outside_majority(known_.self).cause);
}

/// The calls that ask all members must hear from the new member too.
void name_service::ask_newcomer(peer id) {
  for_each_call([&](pending_call& work) {
    const call& asked = *work.asked;
    if (!asked.where && (asked.kind == call::type::lookup || asked.kind == call::type::publish) &&
        members_.members().contains(id) && !work.sent_to.contains(id))
      ask(work, id);
  });
}

void name_service::reply(const asker& to, name_message answer) {
  answer.kind = name_message_kind::answer;
  answer.number = to.second;
  tell(broker_, send_name_message{to.first, std::move(answer)});
}

void name_service::on(const server_found& found) {
  bool is_wanted = false;
  for_each_call([&](pending_call& work) {
    if (work.asked != found.asked)
      return;
    is_wanted = true;
    found.id ? ask(work, *found.id) : refuse(work, errc::cannot_join, found.failure);
  });
  if (found.id && !is_wanted)
    known_.control.forget(*found.id);
}

void name_service::on(name_message_arrived arrived) {
  const users_code inside;
  name_message& content = arrived.content;
  if (closed_)
    return;
  if (const asker from{arrived.from, content.number}; content.kind != name_message_kind::answer)
    return serve(from, std::move(content), arrived.so_far);
  if (pending_call* const work = calls_.find(content.number);
      work != nullptr && work->sent_to.contains(arrived.from))
    on_answer(*work, arrived.from, std::move(content));
}

void name_service::serve(const asker& from, name_message question,
                         const protocols::traffic& so_far) {
  // A client knows one member only, which asks the whole cluster for it.
  const auto for_client = [&](call::type kind) {
    if (!members_.is_client(from.first))
      return false;
    begin({std::make_shared<call>(call{kind, {}, {}, std::move(question)}), nullptr, from});
    return true;
  };
  if (question.failure)
    return reply(from, std::move(question));
  switch (question.kind) {
  case name_message_kind::greet:
    members_.add_client(from.first);
    return reply(from, {});
  case name_message_kind::join:
    return;
  case name_message_kind::claim:
    // A later claim of this node's would not ask a member that it does not know.
    if (!members_.members().contains(from.first))
      return void(early_claims_.emplace(from, question.text));
    return reply(from, judge_claim(from, question.text, true));
  case name_message_kind::seek:
    return for_client(call::type::lookup) ? void() : reply(from, names_.seek(from, question.text));
  case name_message_kind::seek_placement:
    if (caf::strong_actor_ptr placement = membership_.placement())
      return reply(from, {{}, 0, {}, {}, std::move(placement)});
    return reply(from,
                 refusal(errc::invalid_argument, members_.name_of(known_.self) + " has no actors"));
  case name_message_kind::declare_dead:
    return reply(from, declare_dead(question));
  case name_message_kind::unseek:
    names_.stop_seeking(from);
    return for_each_call([&](pending_call& work) {
      if (work.op == nullptr && work.client == from)
        refuse(work, errc::cancelled, {});
    });
  case name_message_kind::spawn:
    return reply(from, known_.serves()
                           ? spawn_for(known_, members_.name_of(known_.self), question)
                           : refusal(errc::no_quorum, outside_majority(known_.self).cause));
  case name_message_kind::describe:
    if (!for_client(call::type::describe)) {
      protocols::node_report report = members_.describe(so_far);
      report.services = names_.all();
      reply(from, {{}, 0, protocols::format_reports({report})});
    }
    return;
  default:
    return reply(from, refusal(errc::invalid_argument, "the peer does not know this call"));
  }
}

name_message name_service::declare_dead(const name_message& question) const {
  const auto why = members_.declare_dead(question.interface);
  return why ? refusal(why->code, why->cause) : name_message{};
}

void name_service::on_answer(pending_call& work, peer from, name_message answer) {
  const call& asked = *work.asked;
  if (asked.kind == call::type::lookup && answer.failure == errc::unknown_name) {
    work.other_names.merge(answer.interface);
  } else if (asked.kind == call::type::describe && answer.failure == errc::timed_out) {
    work.so_far = std::move(answer);
    return;
  } else if (answer.failure || asked.kind == call::type::connect ||
             asked.kind == call::type::spawn || asked.kind == call::type::lookup) {
    return conclude(work, from, std::move(answer));
  } else if (asked.kind == call::type::describe) {
    work.lost.merge(answer.interface);
    try {
      for (protocols::node_report& each : protocols::parse_reports(answer.text)) {
        each.is_asked = each.is_asked || from == known_.self;
        work.reports.push_back(std::move(each));
      }
    } catch (const std::runtime_error& failure) {
      return refuse(work, errc::undecodable, failure.what());
    }
  }
  if (work.awaited.erase(from) != 0 && work.awaited.empty())
    on_all_answered(work);
  else if (asked.kind == call::type::describe && work.op == nullptr)
    report_so_far(work);
}

/// The client makes do with this if a member stays silent.
void name_service::report_so_far(const pending_call& work) {
  name_message partial = refusal(errc::timed_out, protocols::format_reports(work.reports));
  partial.interface = work.lost;
  for (const peer each : work.awaited)
    partial.interface.insert(members_.name_of(each));
  reply(work.client, std::move(partial));
}

void name_service::on_all_answered(pending_call& work) {
  const call& asked = *work.asked;
  name_message answer{};
  if (asked.kind == call::type::lookup) {
    // The lookup goes on waiting, but a client can now tell an absent name from a silent cluster.
    answer = refusal(errc::unknown_name, {});
    answer.interface = work.other_names;
    return work.op == nullptr ? reply(work.client, std::move(answer)) : void();
  }
  if (asked.kind == call::type::describe) {
    answer.text = protocols::format_reports(std::move(work.reports));
    answer.interface = std::move(work.lost);
  }
  if (asked.kind == call::type::publish) {
    answer = known_.serves() ? judge_claim({known_.self, work.number}, asked.question.text, false)
                             : refusal(errc::no_quorum, outside_majority(known_.self).cause);
    if (!answer.failure)
      publish(asked.question);
  }
  conclude(work, known_.self, std::move(answer));
}

/// Of two claims that cross, that of the lower peer wins; on one node, the earlier. A claim that
/// `is_heard` as a message also fails this node's losing claims, since its sender may have agreed
/// to those before making its own.
name_message name_service::judge_claim(const asker& from, const std::string& name, bool is_heard) {
  bool is_taken = names_.contains(name);
  for_each_call([&](const pending_call& work) {
    if (work.asked->kind != call::type::publish || work.asked->question.text != name)
      return;
    const asker own{known_.self, work.number};
    is_taken = is_taken || own < from;
    if (from < own && is_heard)
      refuse(work, errc::name_taken,
             fmt::format("{} has claimed that name", members_.name_of(from.first)));
  });
  return is_taken ? refusal(errc::name_taken, members_.name_of(known_.self) + " has that name")
                  : name_message{};
}

void name_service::publish(const name_message& claim) {
  for (const asker& each : names_.publish(claim))
    reply(each, names_.seek(each, claim.text));
  // A node that drains waits for every name, however late.
  if (calls_.any_of(
          [](const pending_call& work) { return work.asked->kind == call::type::dismiss; }))
    names_.dismiss(claim.text);
}

void name_service::on(const withdraw_name& request) {
  const users_code inside;
  names_.withdraw(request);
  if (names_.empty())
    report_if_dismissed();
}

void name_service::report_if_dismissed() {
  for_each_call([&](const pending_call& work) {
    if (names_.empty() && work.asked->kind == call::type::dismiss)
      conclude(work, known_.self, {});
  });
}

void name_service::refuse(const pending_call& work, errc code, std::string why) {
  conclude(work, known_.self, refusal(code, std::move(why)));
}

void name_service::conclude(const pending_call& work, peer from, name_message answer) {
  const pending_call done = calls_.take(work.number);
  const call& asked = *done.asked;
  if (asked.kind == call::type::lookup && !closed_)
    for (const peer each : done.sent_to)
      tell(broker_, send_name_message{each, {name_message_kind::unseek, done.number}});
  if (asked.kind == call::type::connect && answer.failure)
    for (const peer each : done.sent_to)
      tell(broker_, end_visit{each});
  if (done.op == nullptr)
    return answer.failure == errc::cancelled ? void() : reply(done.client, std::move(answer));
  if (const auto why =
          answer.failure || asked.kind != call::type::lookup
              ? std::nullopt
              : interface_mismatch(known_.system, asked.question.interface, answer.interface))
    answer = refusal(errc::wrong_interface, *why);
  if (answer.failure)
    return fail(known_, *done.op, {*answer.failure, std::move(answer.text)});
  if (asked.keep)
    asked.keep(from, answer);
  finish(known_, *done.op);
}

void name_service::on(cancel request) {
  const users_code inside;
  for_each_call([&](const pending_call& work) {
    if (work.op != request.op)
      return;
    if (std::optional<name_message> partial = work.so_far) {
      partial->failure.reset();
      return conclude(work, known_.self, std::move(*partial));
    }
    fault why = cancellation(request.why);
    if (request.why == errc::timed_out && !work.awaited.empty())
      why.cause += fmt::format(", with no answer from {}", members_.name_of(*work.awaited.begin()));
    else if (request.why == errc::timed_out && work.asked->kind == call::type::lookup)
      why = {errc::unknown_name, "no actor had that name by the deadline; the names were: " +
                                     list_of(work.other_names)};
    refuse(work, why.code, std::move(why.cause));
  });
  release(*request.op);
}

void name_service::on(const messages_ended& lost) {
  const users_code inside;
  const fault why{lost.why->code, fmt::format("{} {}", members_.name_of(lost.id), lost.why->cause)};
  names_.lose(lost.id);
  members_.note_link_end(lost.id);
  std::erase_if(early_claims_, [&](const auto& each) { return each.first.first == lost.id; });
  stop_asking(lost.id, why);
}

/// A call that asks all members goes on waiting for a member that is still in the view.
void name_service::stop_asking(peer id, const fault& why) {
  for_each_call([&](pending_call& work) {
    const call& asked = *work.asked;
    if (work.op == nullptr && work.client.first == id)
      return refuse(work, errc::cancelled, {});
    if (work.sent_to.erase(id) != 0 && (asked.where || asked.kind == call::type::connect))
      return refuse(work, asked.where ? why.code : errc::cannot_join, why.cause);
    if (!members_.members().contains(id) && work.awaited.erase(id) != 0 && work.awaited.empty())
      on_all_answered(work);
  });
}

void name_service::on(drain /*request*/) {
  const users_code inside;
  closed_ = true;
  for_each_call([&](pending_call& work) { refuse(work, errc::closed, node_closed().cause); });
  names_.clear();
  transport_.report_drained();
  if (keeps_system_alive_)
    known_.system.registry().dec_running();
}

void name_service::on(const report_waits& request) {
  for_each_call([&](const pending_call& work) {
    if (work.op != nullptr)
      request.report->add(*work.op);
  });
}

} // namespace troupe::actors
