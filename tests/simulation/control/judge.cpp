#include "tests/simulation/control/judge.hpp"

#include <algorithm>

namespace troupe::simulation {
namespace {

constexpr std::size_t watched_shards = 8;

bool runs(const member_model& member, std::size_t shard) {
  return member.serves() && member.node()->shards().may_run(shard);
}

} // namespace

void judge::add(const member_model& member) {
  members_[member.home().host()] = &member;
  for (const auto& [host, each] : members_)
    if (each == &member || !each->is_running())
      forget_cluster(host);
}

void judge::require(bool holds, const std::string& violation) {
  if (!holds && violation_.empty())
    violation_ = fmt::format("{}, {}", violation, describe());
}

void judge::trace(const std::string& event) const {
  if (traces_)
    fmt::print("{:10.4f} {}\n", std::chrono::duration<double>{time_.elapsed()}.count(), event);
}

std::vector<const member_model*> judge::running() const {
  std::vector<const member_model*> all;
  for (const auto& [host, each] : members_)
    if (each->is_running())
      all.push_back(each);
  return all;
}

/// The host, and the end of the identity.
std::string judge::name_of(peer id) const {
  const auto holder = holders_.find(id);
  return fmt::format("{}.{:03x}",
                     holder != holders_.end() ? fmt::to_string(holder->second->home().host()) : "?",
                     static_cast<std::uint64_t>(id) & 0xfff);
}

void judge::on_link_begun(peer own, peer other) {
  links_[{own, other}] = {};
  trace(fmt::format("{} begins a link to {}", name_of(own), name_of(other)));
}

void judge::on_link_up(peer own, peer other) {
  links_[{own, other}].is_up = true;
  ++links_made_;
  time_.note(static_cast<std::uint64_t>(other));
  trace(fmt::format("{} is linked to {}", name_of(own), name_of(other)));
}

void judge::on_link_ended(peer own, peer other, const std::string& why) {
  const bool had_link = links_.erase({own, other}) != 0;
  if (process::running()->is_killed())
    return;
  if (const auto back = links_.find({other, own}); had_link && back != links_.end())
    back->second.since_other_end = back->second.since_other_end.value_or(0s);
  time_.note(why.size());
  const std::string event = fmt::format("{} loses {}, which {}", name_of(own), name_of(other), why);
  trace(event);
  require(!forbids_losses_, "through a short fault, " + event);
}

void judge::on_change(const member_model& member) {
  holders_[member.node()->id()] = &member;
  const auto& view = member.view();
  if (!view)
    return;
  if (view->is_established && member.home().host() < seeds_)
    informed_seeds_.insert(member.home().host());
  time_.note(view->number);
  std::string event =
      fmt::format("{} has the view {}:", name_of(member.node()->id()), view->number);
  for (const clusters::member_entry& each : view->members)
    event += " " + name_of(each.id);
  trace(event);
}

void judge::on_rejoin(const member_model& member, bool knows_of_cluster) {
  ++rejoins_;
  if (!knows_of_cluster)
    forget_cluster(member.home().host());
  const std::string event = name_of(member.node()->id()) + " ends, and joins again";
  trace(event);
  require(!forbids_losses_, "through a short fault, " + event);
}

/// Nothing is stored, so seeds cannot tell a cluster that they have lost from none.
void judge::forget_cluster(std::size_t host) {
  may_found_anew_ =
      may_found_anew_ || (informed_seeds_.erase(host) != 0 && 2 * informed_seeds_.size() < seeds_);
}

/// Leases end by themselves, so an overlap can begin only at a step.
void judge::on_step() {
  for (const auto& [host, one] : members_)
    for (const auto& [other_host, other] : members_)
      if (one != other && one->serves() && other->serves())
        check_views(*one, *other);
}

void judge::check_views(const member_model& one, const member_model& other) {
  const clusters::view& older = one.view().value();
  const clusters::view& newer = other.view().value();
  if (older.cluster != newer.cluster)
    return require(may_found_anew_, "two clusters serve");
  if (older.number == newer.number && older.members != newer.members)
    require(false, "two members serve in different views of one number");
  if (older.number < newer.number && !newer.rank_of(one.node()->id()))
    require(false, "a member serves that another has removed");
  for (std::size_t shard = 0; shard < watched_shards; ++shard)
    if (runs(one, shard) && runs(other, shard))
      require(false, fmt::format("the shard {} has two owners", shard));
}

void judge::review(duration period) {
  for (auto& [ends, link] : links_)
    review_link(ends.first, ends.second, link, period);
  for (const auto& [host, each] : members_) {
    // A thread that never sleeps has about 70 turns in a millisecond.
    if (each->home().take_turns() > static_cast<std::uint64_t>(period / 50us))
      require(false, fmt::format("a thread spins on the host {}", host));
  }
}

/// A path that seems to work again may get twice the timeout, after a probe that is yet to be sent.
void judge::review_link(peer own, peer other, link_record& link, duration period) {
  const member_model& holder = *holders_.at(own);
  if (!holder.is_running() || holder.home().is_frozen())
    return;
  const member_model* const far = holders_.contains(other) ? holders_.at(other) : nullptr;
  if (link.is_up && (far == nullptr || !far->is_running()))
    link.since_other_end = link.since_other_end.value_or(0s);
  link.setting_up += link.is_up ? 0s : period;
  if (link.setting_up > settings_.connect_timeout + 2 * settings_.failure_timeout)
    require(false, fmt::format("the link from {} to {} is neither up nor lost", name_of(own),
                               name_of(other)));
  if (link.is_up && link.since_other_end &&
      (*link.since_other_end += period) > 5 * settings_.failure_timeout / 2)
    require(false, fmt::format("{} keeps a link that {} has lost", name_of(own), name_of(other)));
}

bool judge::is_whole() const {
  const std::vector<const member_model*> all = running();
  const auto is_settled = [&](const member_model* each) {
    return each->serves() && !each->has_unlinked() && each->view()->members.size() == all.size() &&
           each->view()->members == all.front()->view()->members &&
           each->view()->number == all.front()->view()->number;
  };
  if (!std::ranges::all_of(all, is_settled))
    return false;
  for (std::size_t shard = 0; shard < watched_shards; ++shard)
    if (std::ranges::none_of(all, [&](const member_model* each) { return runs(*each, shard); }))
      return false;
  return links_.size() == all.size() * (all.size() - 1) &&
         std::ranges::all_of(links_, [](const auto& each) {
           return each.second.is_up && !each.second.since_other_end;
         });
}

void judge::check_descriptors() {
  // For each other member: a control socket, a rail, and a few that carry the membership protocol.
  const std::size_t most = 8 + 5 * (running().size() - 1);
  for (const member_model* const each : running()) {
    const auto open = each->home().descriptors().all();
    const std::size_t host = each->home().host();
    require(open.size() <= most, fmt::format("the host {} has {} descriptors", host, open.size()));
    for (const auto& file : open)
      if (const auto ended = file->socket != nullptr ? file->socket->ended_at() : std::nullopt)
        require(time_.now() - *ended < 1s,
                fmt::format("the host {} keeps a socket whose connection has ended", host));
  }
}

std::string judge::describe() const {
  std::string text = fmt::format("at {} ms, with {} seeds", time_.elapsed() / 1ms, seeds_);
  for (const member_model* const each : running()) {
    if (each->node() == nullptr)
      continue;
    text +=
        fmt::format("\n  {} {}{}", name_of(each->node()->id()), each->serves() ? "serves" : "waits",
                    each->has_unlinked() ? " without a link to a member" : "");
    if (const auto& view = each->view()) {
      text += fmt::format(" in the view {}:", view->number);
      for (const clusters::member_entry& member : view->members)
        text += " " + name_of(member.id);
    }
  }
  return text;
}

} // namespace troupe::simulation
