#include "actors/services/cluster/role_host.hpp"

#include <fmt/format.h>

#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

instance& instance_of(const caf::strong_actor_ptr& handle) noexcept {
  return *static_cast<instance*>(handle->get());
}

} // namespace

role_host::role_host(std::shared_ptr<const instance_home> home,
                     std::shared_ptr<const role_terms> terms, caf::weak_actor_ptr supervisor)
    : home_{std::move(home)}, terms_{std::move(terms)}, supervisor_{std::move(supervisor)},
      shards_{std::in_place, home_->role, peer{}}, limit_{terms_->policy.max_restarts,
                                                          terms_->policy.period} {}

bool role_host::may_run(const std::string& key) const noexcept {
  return is_active_ && shards_->may_run(clusters::shard_of(home_->role, key));
}

void role_host::follow(const membership_state::snapshot& now, bool is_hosting) {
  const bool is_new_member = std::exchange(self_, now.summary.self) != now.summary.self;
  if (is_new_member)
    shards_.emplace(home_->role, self_);
  const bool is_new_view = std::exchange(view_, now.summary.view) != now.summary.view;
  if (now.current != nullptr && (is_new_view || is_new_member)) {
    shards_->set_view(*now.current);
    owes_release_ = true;
  }
  const bool is_safe = now.summary.is_serving && !is_new_member;
  const bool was_active = std::exchange(is_active_, now.summary.is_serving && is_hosting);
  has_finished_ = has_finished_ && shards_->owns(0);
  if (is_safe && !is_new_view && was_active == is_active_)
    return;
  for (const auto& [key, each] : instances_) {
    if ((!is_safe || !is_active_ || !shards_->owns(clusters::shard_of(home_->role, key))) &&
        instance_of(each).begin_stopping()) {
      ++stopping_;
      to_stop_.push_back(each);
      kill_at_ = std::min(kill_at_, clock::now() + home_->owner->from().stop_time);
    }
  }
  if (!is_safe && stopping_ != 0 && !is_killing_)
    kill_at_ = clock::now();
}

/// Stops actors in batches, since stealing work takes CAF's workers time in proportion to their
/// queues.
role_host::clock::time_point role_host::stop_some(clock::time_point now) {
  constexpr std::size_t batch = 256;
  if (now >= kill_at_) {
    kill_at_ = clock::time_point::max();
    is_killing_ = true;
    to_stop_.clear();
    for (const auto& [key, each] : instances_)
      if (instance_of(each).is_stopping())
        to_stop_.push_back(each);
  }
  if (!to_stop_.empty() && (stopping_ < to_stop_.size() + batch || now >= next_batch_at_)) {
    next_batch_at_ = now + std::chrono::milliseconds{10};
    for (std::size_t left = std::min(batch, to_stop_.size()); left != 0;
         --left, to_stop_.pop_front())
      instance_of(to_stop_.front()).stop(!is_killing_);
  }
  is_killing_ = is_killing_ && !to_stop_.empty();
  return to_stop_.empty() ? kill_at_ : std::min(kill_at_, next_batch_at_);
}

void role_host::kill_all() {
  for (const auto& [key, each] : instances_) {
    instance_of(each).begin_stopping();
    instance_of(each).stop(false);
  }
}

bool role_host::take_release() noexcept {
  return stopping_ == 0 && std::exchange(owes_release_, false);
}

std::variant<caf::strong_actor_ptr, protocols::fault, role_host::not_yet>
role_host::find(const std::string& key) {
  if (!shards_->owns(clusters::shard_of(home_->role, key)) || !is_active_)
    return protocols::fault{errc::peer_lost, "it is moving to another member"};
  const auto running = instances_.find(key);
  if (running == instances_.end())
    return start(key);
  instance& its = instance_of(running->second);
  if (its.is_stopping() || !its.has_actor())
    return not_yet{};
  return running->second;
}

std::variant<caf::strong_actor_ptr, protocols::fault, role_host::not_yet>
role_host::start(const std::string& key) {
  if (has_finished_)
    return protocols::fault{errc::unknown_name,
                            "it has ended, and its policy is not to restart it"};
  if (const std::string* const why = limit_.objection(key, clock::now()))
    return protocols::fault{errc::limit_exceeded,
                            fmt::format("it has failed more than {} times in {}, last since {}",
                                        terms_->policy.max_restarts,
                                        protocols::format_duration(terms_->policy.period), *why)};
  detail::directory& owner = *home_->owner;
  if (!may_run(key) || !owner.from().membership->serves() || !owner.note_starting())
    return not_yet{};
  caf::strong_actor_ptr actor;
  std::string problem = "its factory has returned no actor of this system";
  try {
    actor = terms_->spawn({key, view_});
  } catch (const std::exception& failure) {
    problem = fmt::format("its factory has thrown: {}", failure.what());
  } catch (...) {
    problem = "its factory has thrown";
  }
  if (!seam::is_of(actor, owner.from().system.node()) ||
      forwarder_of<forwarder>(actor) != nullptr) {
    owner.note_stopped();
    note_failure(key, problem);
    if (clusters::is_singleton(home_->role))
      owner.from().log.warning("cannot start {}: {}", clusters::describe_role(home_->role),
                               problem);
    return protocols::fault{errc::invalid_argument, problem};
  }
  auto made = make_forwarder<instance>(owner.from().system, home_, key, actor);
  instances_.emplace(instance_of(made).key(), made);
  actor->get()->attach_functor(
      [made, home = home_, supervisor = supervisor_](const caf::error& reason) {
        instance_of(made).note_end();
        if (const caf::strong_actor_ptr alive = supervisor.lock())
          notify(alive, caf::delete_atom_v, made, reason);
        home->owner->note_stopped();
      });
  return made;
}

void role_host::note_failure(const std::string& key, const std::string& why) {
  if (limit_.count(key, why, clock::now()))
    home_->owner->from().log.warning("{} keeps failing, and stays down for {}: {}",
                                     followed{followed::type::role, home_->role, key}.describe(),
                                     protocols::format_duration(terms_->policy.period), why);
}

void role_host::note_end(instance& ended, const caf::error& reason) {
  const auto known = instances_.find(ended.key());
  if (known == instances_.end() || known->second.get() != ended.ctrl() || ended.has_actor())
    return;
  instances_.erase(known);
  if (ended.is_stopping()) {
    kill_at_ = --stopping_ == 0 ? clock::time_point::max() : kill_at_;
    return;
  }
  const bool has_failed =
      reason && reason != caf::exit_reason::normal && reason != caf::exit_reason::user_shutdown;
  const restart when = terms_->policy.when;
  const bool restarts = when == restart::permanent || (when == restart::transient && has_failed);
  if (has_failed || restarts)
    note_failure(ended.key(), has_failed ? "it ended with " + describe(reason) : "it has quit");
  if (clusters::is_singleton(home_->role))
    has_finished_ = !restarts;
  else if (restarts)
    to_restart_.insert(ended.key());
}

role_host::clock::time_point role_host::advance() {
  const auto now = clock::now();
  const clock::time_point next_stop = stop_some(now);
  limit_.expire(now);
  for (const std::string& key : std::exchange(to_restart_, {}))
    if (!instances_.contains(key))
      start(key);
  // Each failure counts, so this ends at the limit.
  while (clusters::is_singleton(home_->role) && instances_.empty() && !has_finished_ &&
         limit_.objection({}, clock::now()) == nullptr)
    if (!std::holds_alternative<protocols::fault>(start({})))
      break;
    else if (clock::now() - now > std::chrono::milliseconds{10})
      return clock::now() + std::chrono::milliseconds{100};
  return std::min(next_stop, limit_.next_expiry());
}

} // namespace troupe::actors
