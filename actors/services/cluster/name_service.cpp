// How a name service runs calls: whom it asks, and when it has heard enough.

#include "actors/services/cluster/name_service.hpp"

#include <caf/actor_registry.hpp>
#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {
namespace {

name_message failed(errc code, std::string why) {
  return {name_message_kind::answer, 0, std::move(why), code};
}

std::string list_of(const std::set<std::string>& names) {
  constexpr std::size_t most = 20;
  std::vector<std::string> shown;
  for (auto each = names.begin(); each != names.end() && shown.size() < most; ++each)
    shown.push_back(fmt::format("{:?}", *each));
  return names.empty()
             ? "none"
             : fmt::format("{}{}", fmt::join(shown, ", "), names.size() > most ? ", ..." : "");
}

} // namespace

name_service::name_service(caf::actor_config& config, const service_context& transport,
                           actor_broker* broker, member_list* members,
                           std::optional<drivers::member_record> own,
                           std::optional<drivers::member_record> sponsor)
    : service_actor{config, transport}, broker_{broker}, published_members_{*members},
      keeps_system_alive_{!known_.settings.listen.empty()} {
  broker->adopt(this);
  if (own)
    members_.emplace(own->id, *own);
  if (sponsor)
    greeted_.emplace(sponsor->id, *sponsor);
  post_members();
  // A service goes on after `caf_main` has returned, even with no actor.
  if (keeps_system_alive_)
    known_.system.registry().inc_running();
}

std::string name_service::name_of(peer_id id) const {
  const auto member = members_.find(id);
  return known_.partitions.name_of(id) +
         (member != members_.end() ? " at " + member->second.address() : "");
}

void name_service::on(start_operation request) {
  const users_code inside;
  request.op->stage = operation::phase::waiting;
  begin({static_cast<call_operation*>(request.op)->asked, request.op});
}

void name_service::begin(pending_call work) {
  call_entry& entry = *calls_.emplace(++last_number_, std::move(work)).first;
  const call& asked = *entry.second.asked;
  if (closed_)
    return refuse(entry, errc::closed, node_closed().cause);
  if (asked.kind == call::type::connect)
    return;
  if (asked.kind == call::type::dismiss)
    return dismiss_published();
  if (asked.kind == call::type::join) {
    for (const auto& [id, record] : greeted_) {
      known_.control.meet(record);
      ask(entry, id);
    }
  } else if (asked.where) {
    ask(entry, *asked.where);
  } else if (known_.is_member) {
    for (const auto& [id, record] : members_)
      ask(entry, id);
  } else if (asked.kind == call::type::lookup) {
    for (int rank = 0; rank < known_.universe.size; ++rank)
      ask(entry, known_.universe.peer_of(rank));
  }
  if (entry.second.awaited.empty())
    on_all_answered(entry);
}

void name_service::ask(call_entry& work, peer_id whom) {
  const call& asked = *work.second.asked;
  name_message question{asked.question.kind, work.first, asked.question.text};
  if (asked.kind == call::type::spawn) {
    question.interface = asked.question.interface;
    question.arguments = asked.question.arguments;
  }
  work.second.sent_to.insert(whom);
  work.second.awaited.insert(whom);
  tell(broker_, send_name_message{whom, std::move(question)});
}

void name_service::reply(const asker& to, name_message answer) {
  answer.kind = name_message_kind::answer;
  answer.number = to.second;
  tell(broker_, send_name_message{to.first, std::move(answer)});
}

void name_service::on(const server_found& found) {
  for (call_entry& work : calls_) {
    if (work.second.asked == found.asked)
      return found.id ? ask(work, *found.id) : refuse(work, errc::cannot_join, found.failure);
  }
  if (found.id)
    known_.control.forget(*found.id);
}

void name_service::on(name_message_arrived arrived) {
  const users_code inside;
  name_message& content = arrived.content;
  if (closed_)
    return;
  if (const asker from{arrived.from, content.number}; content.kind != name_message_kind::answer)
    return serve(from, std::move(content), arrived.so_far);
  if (const auto work = calls_.find(content.number);
      work != calls_.end() && work->second.sent_to.contains(arrived.from))
    on_answer(*work, arrived.from, std::move(content));
}

void name_service::serve(const asker& from, name_message question,
                         const protocols::traffic& so_far) {
  // A client knows one member only, which asks the whole cluster for it.
  const auto for_client = [&](call::type kind) {
    if (!clients_.contains(from.first))
      return false;
    begin({std::make_shared<call>(call{kind, {}, {}, std::move(question)}), nullptr, from});
    return true;
  };
  if (question.failure)
    return reply(from, std::move(question));
  switch (question.kind) {
  case name_message_kind::greet:
    clients_.insert(from.first);
    return reply(from, {});
  case name_message_kind::join:
    return welcome(from, question);
  case name_message_kind::claim:
    give_way_to(from, question.text);
    return reply(from, judge_claim(from, question.text));
  case name_message_kind::seek:
    return for_client(call::type::lookup) ? void() : seek(from, question.text);
  case name_message_kind::unseek:
    seekers_.erase(from);
    return for_each_call([&](call_entry& work) {
      if (work.second.op == nullptr && work.second.client == from)
        refuse(work, errc::cancelled, {});
    });
  case name_message_kind::spawn:
    return reply(from, spawn_for(question));
  case name_message_kind::describe:
    return for_client(call::type::describe) ? void() : reply(from, describe(so_far));
  default:
    return reply(from, failed(errc::invalid_argument, "the peer does not know this call"));
  }
}

void name_service::on_answer(call_entry& work, peer_id from, name_message answer) {
  const call& asked = *work.second.asked;
  if (asked.kind == call::type::lookup && answer.failure == errc::unknown_name) {
    work.second.other_names.merge(answer.interface);
  } else if (asked.kind == call::type::describe && answer.failure == errc::timed_out) {
    work.second.so_far = std::move(answer);
    return;
  } else if (answer.failure || asked.kind == call::type::connect ||
             asked.kind == call::type::spawn || asked.kind == call::type::lookup) {
    return conclude(work, from, std::move(answer));
  } else if (asked.kind == call::type::join) {
    learn_of_members(work, from, answer.text);
  } else if (asked.kind == call::type::describe) {
    try {
      std::ranges::move(protocols::parse_reports(answer.text),
                        std::back_inserter(work.second.reports));
    } catch (const std::runtime_error& failure) {
      return refuse(work, errc::undecodable, failure.what());
    }
  }
  if (work.second.awaited.erase(from) != 0 && work.second.awaited.empty())
    on_all_answered(work);
  else if (asked.kind == call::type::describe && work.second.op == nullptr)
    report_so_far(work.second);
}

/// The client makes do with this if a member stays silent.
void name_service::report_so_far(const pending_call& work) {
  name_message partial = failed(errc::timed_out, protocols::format_reports(work.reports));
  for (const peer_id each : work.awaited)
    partial.interface.insert(name_of(each));
  reply(work.client, std::move(partial));
}

void name_service::on_all_answered(call_entry& work) {
  const call& asked = *work.second.asked;
  name_message answer{};
  if (asked.kind == call::type::lookup) {
    // It goes on waiting, but a client can now tell an absent name from a silent cluster.
    answer = failed(errc::unknown_name, {});
    answer.interface = work.second.other_names;
    return work.second.op == nullptr ? reply(work.second.client, std::move(answer)) : void();
  }
  if (asked.kind == call::type::describe)
    answer.text = protocols::format_reports(std::move(work.second.reports));
  if (asked.kind == call::type::publish) {
    answer = judge_claim({known_.self, work.first}, asked.question.text);
    if (!answer.failure)
      publish(asked.question);
  }
  conclude(work, known_.self, std::move(answer));
}

void name_service::refuse(call_entry& work, errc code, std::string why) {
  conclude(work, known_.self, failed(code, std::move(why)));
}

void name_service::conclude(call_entry& work, peer_id from, name_message answer) {
  const auto entry = calls_.extract(work.first);
  const pending_call& done = entry.mapped();
  const call& asked = *done.asked;
  if (asked.kind == call::type::lookup && !closed_)
    for (const peer_id each : done.sent_to)
      tell(broker_, send_name_message{each, {name_message_kind::unseek, entry.key()}});
  if (asked.kind == call::type::connect && answer.failure)
    for (const peer_id each : done.sent_to)
      tell(broker_, end_visit{each});
  if (done.op == nullptr)
    return answer.failure == errc::cancelled ? void() : reply(done.client, std::move(answer));
  if (const auto why = answer.failure ? std::nullopt : mismatch(asked, answer))
    answer = failed(errc::wrong_interface, *why);
  if (answer.failure)
    return fail(known_, *done.op, {*answer.failure, std::move(answer.text)});
  if (asked.keep)
    asked.keep(from, answer);
  finish(known_, *done.op);
}

void name_service::on(cancel request) {
  const users_code inside;
  for_each_call([&](call_entry& work) {
    const pending_call& pending = work.second;
    if (pending.op != request.op)
      return;
    if (std::optional<name_message> partial = pending.so_far) {
      partial->failure.reset();
      return conclude(work, known_.self, std::move(*partial));
    }
    fault why = cancellation(request.why);
    if (request.why == errc::timed_out && !pending.awaited.empty())
      why.cause += fmt::format(", with no answer from {}", name_of(*pending.awaited.begin()));
    else if (request.why == errc::timed_out && pending.asked->kind == call::type::lookup)
      why = {errc::unknown_name, "no actor had that name by the deadline; the names were: " +
                                     list_of(pending.other_names)};
    refuse(work, why.code, std::move(why.cause));
  });
  release(*request.op);
}

void name_service::on(const messages_ended& peer) {
  const users_code inside;
  const std::string sentence = fmt::format("{} {}", name_of(peer.id), peer.why->cause);
  std::erase_if(seekers_, [&](const auto& entry) { return entry.first.first == peer.id; });
  clients_.erase(peer.id);
  greeted_.erase(peer.id);
  lose_member(peer.id, *peer.why);
  for_each_call([&](call_entry& work) {
    pending_call& pending = work.second;
    const call::type kind = pending.asked->kind;
    if (pending.op == nullptr && pending.client.first == peer.id)
      return refuse(work, errc::cancelled, {});
    if (pending.sent_to.erase(peer.id) == 0)
      return;
    if (kind == call::type::connect || (kind == call::type::join && pending.sent_to.empty()))
      return refuse(work, errc::cannot_join, sentence);
    if (pending.asked->where)
      return refuse(work, peer.why->code, sentence);
    if (pending.awaited.erase(peer.id) != 0 && pending.awaited.empty())
      on_all_answered(work);
  });
}

void name_service::on(drain /*request*/) {
  const users_code inside;
  closed_ = true;
  for_each_call([&](call_entry& work) { refuse(work, errc::closed, node_closed().cause); });
  names_.clear();
  watchers_.clear();
  members_.clear();
  post_members();
  transport_.report_drained();
  if (keeps_system_alive_)
    known_.system.registry().dec_running();
}

void name_service::on(const report_waits& request) {
  for (const auto& [number, each] : calls_)
    if (each.op != nullptr)
      request.report->add(*each.op);
}

} // namespace troupe::actors
