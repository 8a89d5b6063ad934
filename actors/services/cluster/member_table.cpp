#include "actors/services/cluster/member_table.hpp"

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/runtime/blocking.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {
namespace {

using drivers::member_record;

constexpr std::size_t max_members = 1024;

/// None if `text` is malformed.
std::vector<member_record> records_in(const std::string& text) try {
  return protocols::decode<std::vector<member_record>>(std::as_bytes(std::span{text}));
} catch (const std::runtime_error&) {
  return {};
}

} // namespace

std::string text_of(const std::vector<member_record>& records) {
  const std::vector<std::byte> bytes = protocols::encode(records);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

member_table::member_table(const environment& known, name_service* owner, member_list& published,
                           const std::optional<member_record>& own,
                           const std::optional<member_record>& sponsor)
    : actor_part{known}, owner_{owner}, published_{published} {
  if (own)
    add(*own);
  if (sponsor)
    greeted_.emplace(sponsor->id, *sponsor);
}

std::string member_table::name_of(peer id) const {
  const auto member = members_.find(id);
  return known_.partitions.name_of(id) +
         (member != members_.end() ? " at " + member->second.address() : "");
}

/// The answer also lists those that this node is still greeting, since they cannot tell of the
/// newcomer.
name_message member_table::welcome(peer from, const std::string& record) {
  const std::vector<member_record> newcomer = records_in(record);
  if (!known_.is_member || newcomer.size() != 1 || newcomer[0].id != from)
    return refusal(errc::cannot_join, "the peer is not in a cluster");
  if (members_.size() >= max_members)
    return refusal(errc::limit_exceeded,
                   fmt::format("a cluster has at most {} members", max_members));
  add(newcomer[0]);
  std::vector<member_record> all;
  for (const records* const part : {&members_, &greeted_})
    for (const auto& [id, each] : *part)
      all.push_back(each);
  return {name_message_kind::answer, 0, text_of(all)};
}

std::vector<peer> member_table::hear_welcome(peer from, const std::string& listed) {
  if (const auto answered = greeted_.extract(from))
    add(answered.mapped());
  std::vector<peer> further;
  for (const member_record& each : records_in(listed))
    if (!members_.contains(each.id) && greeted_.emplace(each.id, each).second)
      further.push_back(each.id);
  return further;
}

void member_table::add(const member_record& member) {
  if (!members_.emplace(member.id, member).second)
    return;
  publish();
  for (const auto& [id, watcher] : watchers_)
    announce(member_joined{member.id, member.address()}, watcher.actor);
}

void member_table::lose(peer id, const protocols::loss& why) {
  const member_lost event{id, why.how == protocols::loss::kind::left,
                          fmt::format("{} {}", name_of(id), why.cause)};
  clients_.erase(id);
  greeted_.erase(id);
  if (members_.erase(id) == 0)
    return;
  publish();
  for (const auto& [number, watcher] : watchers_)
    announce(event, watcher.actor);
}

void member_table::publish() {
  std::vector<member> listed;
  for (const auto& [id, record] : members_)
    listed.push_back({id, record.address()});
  published_.set(std::move(listed));
}

template <class Event>
void member_table::announce(const Event& event, const caf::strong_actor_ptr& watcher) {
  seam::enqueue(*watcher->get(), caf::make_message_id(), caf::make_message(event),
                known_.users.scheduling());
}

void member_table::on(const add_watcher& request) {
  const users_code inside;
  const caf::strong_actor_ptr& watcher = request.watcher;
  if (is_closed_ || watchers_.contains(watcher.get()))
    return;
  watchers_[watcher.get()] = {
      watcher,
      exit_watch{watcher, [self = known_.share(owner_), ended = watcher_ended{watcher.get()}](
                              const caf::error& /*reason*/) { self.post(ended); }}};
  for (const auto& [id, record] : members_)
    announce(member_joined{id, record.address()}, watcher);
}

void member_table::on(watcher_ended watcher) {
  const users_code inside;
  watchers_.erase(watcher.actor);
}

protocols::node_report member_table::describe(const protocols::traffic& so_far) const {
  const auto own = members_.find(known_.self);
  return {to_string(known_.self),
          own != members_.end() ? own->second.address() : "",
          {},
          clients_.size(),
          so_far};
}

void member_table::close() {
  is_closed_ = true;
  watchers_.clear();
  members_.clear();
  publish();
}

} // namespace troupe::actors
