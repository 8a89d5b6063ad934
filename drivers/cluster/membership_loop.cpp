#include "drivers/cluster/membership_loop.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "drivers/join/gather.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::drivers {

using namespace std::chrono_literals;

membership_loop::membership_loop(const protocols::settings& settings, keyring keys, bool founds)
    : failure_timeout_{settings.failure_timeout}, entries_{settings.join.empty()
                                                               ? std::vector<std::string>{}
                                                               : split_addresses(settings.join)},
      founds_{founds}, host_{host_identity()},
      sockets_{std::move(keys),
               std::max<std::chrono::nanoseconds>(clusters::timing{failure_timeout_}.lease, 1s)} {}

void membership_loop::post(task work) {
  const std::lock_guard lock{mutex_};
  tasks_.push_back(std::move(work));
  bell_.ring();
}

void membership_loop::adopt(std::list<connection>& callers) {
  const std::lock_guard lock{mutex_};
  callers_.splice(callers_.end(), callers);
  bell_.ring();
}

membership_loop::outcome membership_loop::run(const member_record& self,
                                              clusters::membership::memory remembered,
                                              observer observe) {
  const clusters::member_entry own{self.id, self.at.host, pack_address(self.at.endpoints())};
  clusters::membership protocol{
      {own, failure_timeout_,
       std::chrono::system_clock::now().time_since_epoch() - clock::now().time_since_epoch(),
       entries_.empty() ? 0 : protocols::name_hash(fmt::to_string(fmt::join(entries_, ","))) | 1,
       entries_.size() > 1, std::move(remembered)},
      sockets_,
      clock::now()};
  const auto hear = [&](const clusters::envelope& message) {
    protocol.hear(message, clock::now());
  };
  const auto note_unreachable = [&](const std::string& address) {
    protocol.note_unreachable(address);
  };
  for (std::set<int> ready;;) {
    bell_.clear();
    std::unique_lock lock{mutex_};
    sockets_.adopt(callers_);
    const std::vector<task> tasks = std::exchange(tasks_, {});
    lock.unlock();
    sockets_.serve(ready, {hear, note_unreachable});
    for (const task& each : tasks)
      each(protocol, clock::now());
    update_seeds(protocol, clock::now());
    clock::time_point next = look_for_deaths(protocol, clock::now());
    protocol.advance(clock::now());
    next = std::min({next, observe(protocol), protocol.next_turn()});
    sockets_.flush();
    if (protocol.ended())
      return {*protocol.ended(), protocol.passed_on()};
    if (resolving_.valid())
      next = std::min(next, clock::now() + 2ms);
    std::vector<pollfd> awaited{{bell_.get(), POLLIN, 0}};
    sockets_.list(awaited);
    await_any_until(awaited, next);
    ready = ready_among(awaited);
  }
}

void membership_loop::update_seeds(clusters::membership& protocol, clock::time_point now) {
  const bool has_come = resolving_.valid() && resolving_.wait_for(0s) == std::future_status::ready;
  if (has_come) {
    resolved_ = resolving_.get();
    resolved_at_ = now;
  } else if (founds_) {
    resolved_.emplace();
  }
  if (resolved_ && (has_come || !protocol.seeds().list())) {
    std::vector<std::string> addresses;
    for (const seed& each : resolved_->seeds)
      addresses.push_back(pack_address(each.endpoints));
    protocol.set_seeds(std::move(addresses), now);
  }
  const clock::duration pause = now < protocol.serves_until()   ? 30s
                                : protocol.current() != nullptr ? 1000ms
                                                                : 250ms;
  if (resolving_.valid() || (resolved_ && (!resolved_->has_names || now - resolved_at_ < pause)))
    return;
  try {
    resolving_ = std::async(std::launch::async, resolve_seeds, entries_);
  } catch (const std::system_error&) {
    resolved_at_ = now; // There is no thread to be had just now.
  }
}

/// A process that dies closes its link a moment before it is seen to have gone.
membership_loop::clock::time_point membership_loop::look_for_deaths(clusters::membership& protocol,
                                                                    clock::time_point now) const {
  std::vector<peer> doubtful = protocol.unreachable(now);
  auto next = clock::time_point::max();
  for (const auto& [id, since] : protocol.unlinked()) {
    doubtful.push_back(id);
    if (now - since > 250ms)
      continue;
    next = now + 5ms;
    if (protocol.current()->members[*protocol.current()->rank_of(id)].host != host_)
      protocol.probe(id);
  }
  for (const peer id : doubtful)
    if (protocol.current()->members[*protocol.current()->rank_of(id)].host == host_ &&
        has_ended(id))
      protocol.note_dead(id, clusters::departure::died, now);
  return next;
}

std::string membership_loop::describe_seeds(const clusters::membership& protocol) const {
  std::vector<std::string> outcomes;
  for (const seed& each : resolved_ ? resolved_->seeds : std::vector<seed>{}) {
    const std::string address = pack_address(each.endpoints);
    const auto* const heard = protocol.seeds().first_seed(
        [&](const auto& answer) { return answer.says.asked_at == address; });
    if (heard == nullptr && !each.endpoints.empty())
      std::ranges::move(sockets_.outcomes_at(address), std::back_inserter(outcomes));
    else if (heard == nullptr)
      outcomes.push_back(each.failure);
    else
      outcomes.push_back(fmt::format("{} ({})", each.endpoints.front().text(),
                                     heard->says.who.id == protocol.id() ? "this node"
                                     : heard->says.is_serving ? "has yet to admit this node"
                                     : heard->says.is_established
                                         ? "is outside its cluster's majority"
                                         : "waits for other seeds"));
  }
  return outcomes.empty() ? "no name has resolved"
                          : fmt::format("tried {}{}", fmt::join(outcomes, ", "),
                                        resolved_->seeds.size() > 1
                                            ? "; only a majority of the seeds founds a cluster"
                                            : "");
}

} // namespace troupe::drivers
