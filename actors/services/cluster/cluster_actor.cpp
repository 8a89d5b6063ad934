#include "actors/services/cluster/cluster_actor.hpp"

#include "actors/services/remote/proxy.hpp"

namespace troupe::actors {

cluster_actor::cluster_actor(caf::actor_config& config,
                             const std::shared_ptr<detail::directory>& owner)
    : event_based_actor{config}, owner_{owner}, from_{owner->from()} {
  // Clients can send these actors anything, and that must not end them.
  set_default_handler(caf::drop);
  set_error_handler([](caf::error& /*why*/) {});
  set_exit_handler([this](caf::exit_msg& /*request*/) {
    if (const auto directory = owner_.lock(); directory == nullptr || directory->is_closed())
      quit();
  });
}

void cluster_actor::after(clock::duration delay, std::function<void()> work) {
  timers_.emplace(++last_timer_, std::move(work));
  delayed_anon_send(caf::actor_cast<caf::actor>(this), delay, caf::tick_atom_v, last_timer_);
}

void cluster_actor::run_timer(std::uint64_t number) {
  if (const auto due = timers_.extract(number))
    due.mapped()();
}

void cluster_actor::forget_ended_placements() {
  std::erase_if(placements_, [](const auto& each) {
    return each.second.found &&
           has_ended(caf::actor_cast<caf::strong_actor_ptr>(each.second.found));
  });
}

void cluster_actor::with_placement_of(peer member, on_found then, on_failure otherwise) {
  placement_search& search = placements_[member];
  if (search.found && !has_ended(caf::actor_cast<caf::strong_actor_ptr>(search.found)))
    return then(caf::actor{search.found});
  search.found = nullptr;
  search.waiting.emplace_back(std::move(then), std::move(otherwise));
  if (search.waiting.size() > 1)
    return;
  from_.calls->find_placement(member).then(
      this,
      [this, member](const caf::actor& found) {
        placements_[member].found = found;
        for (const auto& each : std::exchange(placements_[member].waiting, {}))
          each.first(found);
      },
      [this, member](const caf::error& why) {
        for (const auto failed = placements_.extract(member);
             const auto& each : failed.mapped().waiting)
          each.second(why);
      });
}

protocols::fault fault_of(const caf::error& why) {
  return {code_of(why).value_or(errc::peer_lost), describe(why)};
}

} // namespace troupe::actors
