#include "actors/services/cluster/directory.hpp"

#include <caf/actor_registry.hpp>

#include "actors/services/cluster/locator.hpp"
#include "actors/services/cluster/placement_actor.hpp"
#include "actors/transport/completion.hpp"

namespace troupe::detail {

using actors::followed;
using actors::follower;

std::shared_ptr<directory> directory::start(origin from) {
  auto made = std::make_shared<directory>(std::move(from));
  caf::actor_system& system = made->from_.system;
  const actors::seam::logger_returned afterwards;
  made->locator_ =
      caf::actor_cast<caf::strong_actor_ptr>(system.spawn<actors::locator, caf::hidden>(made));
  if (actors::membership_state* const membership = made->from_.membership.get()) {
    membership->set_placement(caf::actor_cast<caf::strong_actor_ptr>(
        system.spawn<actors::placement_actor, caf::hidden>(made)));
    membership->watch_state(membership->placement());
    membership->watch_state(made->locator_);
  }
  return made;
}

directory::key directory::key_of(const followed& what) {
  return {what.kind, what.name, what.key, what.interface ? absl::HashOf(*what.interface) : 0};
}

caf::strong_actor_ptr directory::follow(const followed& what) {
  constexpr std::size_t most_recent = 4096;
  caf::strong_actor_ptr found;
  caf::strong_actor_ptr oldest;
  const std::lock_guard lock{mutex_};
  caf::weak_actor_ptr& known = followers_[key_of(what)];
  if (found = known.lock(); found != nullptr)
    return found;
  found = actors::make_forwarder<follower>(from_.system, shared_from_this(), what);
  known = found.get();
  if (locator_ != nullptr)
    recent_.push_back(found);
  if (recent_.size() > most_recent) {
    oldest = std::move(recent_.front());
    recent_.pop_front();
  }
  return found;
}

/// A new follower may have taken the entry already.
void directory::forget(const followed& what) {
  const std::lock_guard lock{mutex_};
  if (const auto found = followers_.find(key_of(what));
      found != followers_.end() && found->second->strong_refs == 0)
    followers_.erase(found);
}

std::vector<caf::strong_actor_ptr> directory::followers() {
  std::vector<caf::strong_actor_ptr> all;
  const std::lock_guard lock{mutex_};
  all.reserve(followers_.size());
  for (const auto& [what, each] : followers_)
    if (caf::strong_actor_ptr alive = each.lock())
      all.push_back(std::move(alive));
  return all;
}

/// The system stays up for the messages that wait, as it would for an actor that had them.
void directory::locate(const caf::strong_actor_ptr& follower) {
  std::unique_lock lock{mutex_};
  const caf::strong_actor_ptr locator = locator_;
  if (locator != nullptr && locating_++ == 0)
    from_.system.registry().inc_running();
  // Under the lock, so that it comes before the locator's end.
  if (locator != nullptr)
    return actors::notify(locator, caf::resolve_atom_v, follower);
  lock.unlock();
  actors::forwarder_of<actors::follower>(follower)->refuse(actors::node_closed(),
                                                           follower::refusal::dropping);
}

void directory::note_located() {
  const std::lock_guard lock{mutex_};
  if (--locating_ != 0)
    return;
  idle_.notify_all();
  from_.system.registry().dec_running();
}

void directory::subscribe(const std::string& topic, const caf::strong_actor_ptr& subscriber,
                          std::size_t queue) {
  topics_->subscribe(topic, subscriber, queue);
  const std::lock_guard lock{mutex_};
  if (locator_ != nullptr)
    actors::notify(locator_, caf::subscribe_atom_v, topic, subscriber);
}

void directory::warn_once(const protocols::fault& why) {
  const std::lock_guard lock{mutex_};
  if (warned_.insert(why.code).second)
    from_.log.warning("{} (the message is dropped)", why.cause);
}

void directory::tell_placement() {
  if (const auto placement = from_.membership != nullptr ? from_.membership->placement() : nullptr)
    actors::notify(placement, caf::update_atom_v);
}

bool directory::add_role(const std::string& role, actors::role_terms terms) {
  const auto shared = std::make_shared<const actors::role_terms>(std::move(terms));
  std::unique_lock lock{mutex_};
  const bool is_new = roles_.emplace(role, shared).second;
  lock.unlock();
  tell_placement();
  return is_new;
}

std::map<std::string, std::shared_ptr<const actors::role_terms>> directory::roles() {
  const std::lock_guard lock{mutex_};
  return roles_;
}

bool directory::needs_draining() {
  const std::lock_guard lock{mutex_};
  const bool has_duties = !roles_.empty() || senders_ != 0;
  takes_senders_ = takes_senders_ && has_duties;
  return has_duties;
}

bool directory::note_starting() {
  const std::lock_guard lock{mutex_};
  running_ += is_hosting_ ? 1 : 0;
  return is_hosting_;
}

void directory::note_stopped() {
  const std::lock_guard lock{mutex_};
  if (--running_ == 0)
    idle_.notify_all();
}

bool directory::add_sender() {
  const std::lock_guard lock{mutex_};
  const bool is_taken = is_hosting_ && takes_senders_;
  senders_ += is_taken ? 1 : 0;
  return is_taken;
}

void directory::remove_sender() {
  const std::lock_guard lock{mutex_};
  if (--senders_ == 0)
    idle_.notify_all();
}

void directory::stop_hosting() {
  std::unique_lock lock{mutex_};
  if (std::exchange(is_hosting_, false))
    senders_until_ = std::chrono::steady_clock::now() + std::chrono::seconds{1};
  lock.unlock();
  tell_placement();
}

bool directory::is_hosting() {
  const std::lock_guard lock{mutex_};
  return is_hosting_;
}

bool directory::await_idle(bool with_messages, std::chrono::steady_clock::time_point limit) {
  std::unique_lock lock{mutex_};
  if (!idle_.wait_until(lock, std::min(limit, senders_until_), [&] { return senders_ == 0; }) &&
      limit < senders_until_)
    return false;
  return idle_.wait_until(lock, limit,
                          [&] { return running_ == 0 && (!with_messages || locating_ == 0); });
}

caf::strong_actor_ptr directory::locator() {
  const std::lock_guard lock{mutex_};
  return locator_;
}

bool directory::is_closed() {
  return locator() == nullptr;
}

void directory::close() {
  std::unique_lock lock{mutex_};
  is_hosting_ = false;
  const caf::strong_actor_ptr locator = std::exchange(locator_, nullptr);
  const auto roles = std::exchange(roles_, {});
  const auto recent = std::exchange(recent_, {});
  lock.unlock();
  if (locator == nullptr)
    return;
  actors::dismiss(locator);
  if (from_.membership != nullptr)
    actors::dismiss(from_.membership->placement());
  for (const caf::strong_actor_ptr& each : followers())
    actors::forwarder_of<follower>(each)->forget_if([](const auto&, peer) { return true; });
  topics_->close();
}

} // namespace troupe::detail
