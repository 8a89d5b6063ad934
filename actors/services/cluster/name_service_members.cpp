// A name service's members. A newcomer greets every member that it hears of, so all are linked to
// all, and each learns of a loss from its own link.

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/runtime/blocking.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "protocols/wire.hpp"

namespace troupe::actors {
namespace {

using drivers::member_record;

constexpr std::size_t max_members = 1024;

std::vector<member_record> records_in(const std::string& text) {
  std::vector<member_record> records;
  for (auto rest = std::as_bytes(std::span{text}); rest.size() >= sizeof(member_record);
       rest = rest.subspan(sizeof(member_record)))
    records.push_back(protocols::read_body<member_record>(rest));
  return records;
}

} // namespace

std::string text_of(const member_record& record) {
  return {reinterpret_cast<const char*>(drivers::body_of(record).data()), sizeof record};
}

/// The answer also has those that this node is still greeting, since they cannot tell of the
/// newcomer.
void name_service::welcome(const asker& from, const name_message& question) {
  const std::vector<member_record> newcomer = records_in(question.text);
  if (!known_.is_member || newcomer.size() != 1 || newcomer[0].id != from.first)
    return reply(from, {{}, 0, "the peer is not in a cluster", errc::cannot_join});
  if (members_.size() >= max_members)
    return reply(from, {{},
                        0,
                        fmt::format("a cluster has at most {} members", max_members),
                        errc::limit_exceeded});
  add_member(newcomer[0]);
  name_message answer{};
  for (const auto* const records : {&members_, &greeted_})
    for (const auto& [id, record] : *records)
      answer.text += text_of(record);
  reply(from, std::move(answer));
}

void name_service::learn_of_members(call_entry& join, peer_id from, const std::string& records) {
  if (const auto greeted = greeted_.extract(from))
    add_member(greeted.mapped());
  for (const member_record& each : records_in(records)) {
    if (members_.contains(each.id) || !greeted_.emplace(each.id, each).second)
      continue;
    known_.control.meet(each);
    ask(join, each.id);
  }
}

void name_service::add_member(const member_record& member) {
  if (!members_.emplace(member.id, member).second)
    return;
  post_members();
  for (const auto& [id, watcher] : watchers_)
    announce(member_joined{member.id, member.address()}, watcher.actor);
  for (call_entry& work : calls_) {
    const call& asked = *work.second.asked;
    if (!asked.where && (asked.kind == call::type::lookup || asked.kind == call::type::publish))
      ask(work, member.id);
  }
}

void name_service::lose_member(peer_id id, const protocols::loss& why) {
  const member_lost event{id, why.how == protocols::loss::kind::left,
                          fmt::format("{} {}", name_of(id), why.cause)};
  if (members_.erase(id) == 0)
    return;
  post_members();
  for (const auto& [number, watcher] : watchers_)
    announce(event, watcher.actor);
}

void name_service::post_members() {
  std::vector<member> listed;
  for (const auto& [id, record] : members_)
    listed.push_back({id, record.address()});
  published_members_.set(std::move(listed));
}

template <class Event>
void name_service::announce(const Event& event, const caf::strong_actor_ptr& watcher) {
  seam::enqueue(*watcher->get(), caf::make_message_id(), caf::make_message(event),
                known_.users.scheduling());
}

void name_service::on(const add_watcher& request) {
  const users_code inside;
  const caf::strong_actor_ptr& watcher = request.watcher;
  if (closed_ || watchers_.contains(watcher.get()))
    return;
  watchers_[watcher.get()] = {
      watcher,
      {},
      exit_watch{watcher, [self = known_.share(this), ended = watcher_ended{watcher.get()}](
                              const caf::error& /*reason*/) { self.post(ended); }}};
  for (const auto& [id, record] : members_)
    announce(member_joined{id, record.address()}, watcher);
}

void name_service::on(watcher_ended watcher) {
  const users_code inside;
  watchers_.erase(watcher.actor);
}

name_message name_service::describe(const protocols::traffic& so_far) const {
  const auto own = members_.find(known_.self);
  protocols::node_report report{to_string(known_.self),
                                own != members_.end() ? own->second.address() : "",
                                {},
                                clients_.size(),
                                so_far};
  for (const auto& [name, published] : names_)
    report.services.push_back(name);
  return {{}, 0, protocols::format_reports({report})};
}

} // namespace troupe::actors
