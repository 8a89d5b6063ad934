#include "tests/simulation/control/world.hpp"

#include "tests/simulation/control/system_calls.hpp"

namespace troupe::simulation {

world::world(timeline& time, const world_shape& shape, bool traces)
    : time_{time}, shape_{shape}, wires_{time, shape.latency, shape.caps_back_off},
      rules_{time, settings_, shape.seeds, traces}, review_at_{time.now()} {
  for (std::size_t host = 0; host < shape.hosts; ++host) {
    hosts_.push_back({static_cast<std::int64_t>(time.below(201)) - 100});
    if (host < shape.seeds)
      settings_.join += endpoint_of({host, member_port}).text() + ",";
  }
  settings_.failure_timeout = failure_timeout;
  settings_.connect_timeout = shape.connect_timeout;
  settings_.log_level = "error";
}

member_model* world::running_on(std::size_t host) const {
  member_model* const member = hosts_[host].member;
  return member != nullptr && member->is_running() ? member : nullptr;
}

process& world::add_process(std::size_t host) {
  return *(hosts_[host].last = &processes_.emplace_back(wires_, host, hosts_[host].drift));
}

void world::start(std::size_t host) {
  if (hosts_[host].last != nullptr && !hosts_[host].last->has_ended())
    return;
  rules_.trace(fmt::format("the host {} starts a member", host));
  wires_.switch_on(host);
  hosts_[host].member =
      &members_.emplace_back(add_process(host), settings_, host == 0 && shape_.seeds == 1, rules_);
  rules_.add(*hosts_[host].member);
}

void world::crash(std::size_t host, crash_kind how) {
  const member_model* const member = running_on(host);
  if (member == nullptr)
    return;
  rules_.trace(fmt::format("the {} {} crashes",
                           how == crash_kind::host ? "host" : "member on the host", host));
  if (how == crash_kind::host)
    wires_.switch_off(host);
  member->home().kill();
  if (how == crash_kind::seen_by_launcher)
    member_model::give_death_notice(add_process(host));
}

void world::terminate(std::size_t host) {
  if (member_model* const member = running_on(host)) {
    rules_.trace(fmt::format("the member on the host {} drains", host));
    member->terminate(time_.up_to(1s));
  }
}

void world::freeze(std::size_t host, duration how_long) {
  if (const member_model* const member = running_on(host)) {
    rules_.trace(fmt::format("the member on the host {} freezes for {} ms", host, how_long / 1ms));
    member->home().freeze(how_long);
  }
}

void world::cut(std::size_t from, std::size_t to, duration how_long) {
  rules_.trace(fmt::format("the way from {} to {} is cut for {} ms", from, to, how_long / 1ms));
  wires_.cut(from, to, how_long);
}

void world::reset(std::size_t one, std::size_t other) {
  rules_.trace(fmt::format("the host {} resets connections to {}", one, other));
  wires_.reset(one, other);
}

void world::run_for(duration time) {
  constexpr duration period = 100ms;
  for (const moment limit = time_.now() + time;
       time_.now() < limit && rules_.violation().empty();) {
    if (time_.step(std::min(limit, review_at_)) || time_.now() < review_at_)
      continue;
    review_at_ += period;
    rules_.review(period);
    for (const process& each : processes_)
      if (!each.failure().empty())
        rules_.require(false, "a thread has thrown: " + each.failure());
  }
}

void world::await_whole(duration limit) {
  for (duration waited{}; !rules_.is_whole() && waited < limit; waited += 100ms)
    run_for(100ms);
  rules_.require(rules_.is_whole(), "the cluster has not become whole");
}

void world::end() {
  rules_.forbid_losses(false);
  for (process& each : processes_)
    each.kill();
  for (const moment limit = time_.now() + 1s; time_.step(limit);) {
  }
  for (process& each : processes_) {
    rules_.require(each.has_ended(), "a thread does not end");
    rules_.require(each.descriptors().all().empty(), "a process has left a descriptor open");
  }
}

} // namespace troupe::simulation
