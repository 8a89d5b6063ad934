#include "actors/api/cluster_member.hpp"

#include <sys/socket.h>

#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "actors/services/cluster/directory.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "drivers/join/service.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;
using ending = clusters::membership::ending;

std::string_view describe(ending why) {
  switch (why) {
  case ending::unlinked:
    return "has lost its link to an older member";
  case ending::superseded:
    return "has found an older cluster at its seeds";
  case ending::defunct:
    return "has seen the majority of its cluster end";
  case ending::refused:
    return "has found its cluster full";
  case ending::removed:
  case ending::left:
    break;
  }
  return "has been removed from its cluster";
}

} // namespace

cluster_member::cluster_member(cluster_session& session, drivers::job_session& place,
                               const protocols::settings& settings)
    : session_{session}, settings_{settings}, prototype_{drivers::renewed(place)},
      loop_(settings, place.keys, place.founds) {
  prepare(place);
  session.state()->post = std::bind_front(&drivers::membership_loop::post, &loop_);
}

void cluster_member::prepare(drivers::job_session& place) {
  place.adopt_member_calls = std::bind_front(&drivers::membership_loop::adopt, &loop_);
  place.is_serving = [state = session_.state()] { return state->serves() && !state->is_draining; };
}

void cluster_member::join() {
  engine_ = session_.current();
  join_by_ = clock::now() + settings_.join_timeout;
  thread_ = drivers::start_service_thread("troupe.members", [this] { run(); });
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return join_failure_.has_value(); });
  if (!join_failure_.value_or("").empty())
    throw error{errc::cannot_join,
                fmt::format("cannot join the cluster at {:?} ({}): {}", settings_.join,
                            settings_.origin_of("join"), *join_failure_)};
}

void cluster_member::run() noexcept {
  clusters::membership::memory remembered;
  do {
    try {
      const auto [why, for_next_identity] =
          loop_.run({engine_->known().self, prototype_.service->at}, std::exchange(remembered, {}),
                    [this](clusters::membership& protocol) { return observe(protocol); });
      remembered = for_next_identity;
      if (has_joined_ && !has_left_)
        log_.warning("{} {}, and joins again as a new member", engine_->address(), describe(why));
      if (why == ending::refused && has_joined_)
        std::this_thread::sleep_for(1s);
    } catch (const std::exception& failure) {
      drivers::logger::error("{}: its membership has failed: {}", engine_->address(),
                             failure.what());
      give_up_lease(failure.what());
      remembered.knows_of_cluster = has_joined_;
      // The others may take a new identity at this address as proof that the old one is dead, so
      // whatever ran under the old lease must have stopped first.
      std::this_thread::sleep_for(clusters::timing{settings_.failure_timeout}.promise);
    }
  } while (!has_left_ && renew());
  // Closing the listener is not enough, since a forked child may hold it too.
  ::shutdown(prototype_.listeners.back().get(), SHUT_RDWR);
  prototype_.listeners.clear();
  engine_.reset();
}

void cluster_member::give_up_lease(const std::string& why) {
  engine_->known().serves_until = clock::time_point{};
  session_.state()->set_lease({});
  published_.summary.is_serving = false;
  session_.state()->publish(published_);
  const std::lock_guard lock{mutex_};
  join_failure_ = join_failure_.value_or(why);
  changed_.notify_all();
}

/// Gives the node the engine of a new identity. Returns false if the node is closing.
bool cluster_member::renew() {
  std::shared_ptr<engine> next;
  while (next == nullptr) {
    if (const std::lock_guard lock{mutex_}; leave_by_ || !join_failure_.value_or("").empty())
      return false;
    try {
      drivers::job_session place = drivers::renewed(prototype_);
      prepare(place);
      next = engine_->renew(std::move(place));
    } catch (const std::exception& failure) {
      warn_once(fmt::format("cannot take a new identity: {}", failure.what()));
      std::this_thread::sleep_for(100ms);
    }
  }
  if (!session_.replace(next)) {
    next->retire();
    return false;
  }
  session_.end_searches(next.get());
  std::exchange(engine_, std::move(next))->retire();
  published_.summary.rejoins += has_joined_ ? 1 : 0;
  return true;
}

/// Runs after each step of the membership protocol. Returns when it must run again at the latest.
cluster_member::clock::time_point cluster_member::observe(clusters::membership& protocol) {
  const auto now = clock::now();
  const auto next = leave_if_due(protocol, now);
  publish(protocol, now);
  watch_join(protocol, now);
  const auto lease = protocol.serves_until();
  return std::min(
      {next, now < lease ? lease : next, has_joined_ || now >= join_by_ ? next : join_by_});
}

void cluster_member::log_view(const clusters::view* current, bool is_serving) const {
  if (current != nullptr)
    log_.info("{} {} in the view {}, which has {} members", engine_->address(),
              is_serving ? "serves" : "does not serve", current->number, current->members.size());
}

void cluster_member::publish(const clusters::membership& protocol, clock::time_point now) {
  const clusters::view* const current = protocol.ended() ? nullptr : protocol.current();
  const bool is_serving = now < protocol.serves_until();
  engine_->known().serves_until = protocol.serves_until();
  session_.state()->set_lease(protocol.serves_until());
  std::vector<peer> unreachable =
      current != nullptr ? protocol.unreachable(now) : std::vector<peer>{};
  cluster_state& summary = published_.summary;
  const bool is_new_view = summary.view != (current != nullptr ? current->number : 0);
  if (!is_new_view && summary.self == protocol.id() && summary.is_serving == is_serving &&
      unreachable == published_.unreachable)
    return;
  if (is_new_view) {
    published_.current =
        current != nullptr ? std::make_shared<const clusters::view>(*current) : nullptr;
    summary.views += current != nullptr ? 1 : 0;
  }
  if (is_new_view || summary.is_serving != is_serving)
    log_view(current, is_serving);
  // The name service is told first, so that it has any view that a caller can see.
  if (is_new_view && current != nullptr && !has_left_) {
    actors::view_installed news{published_.current, {}};
    for (const clusters::member_entry& each : current->members)
      if (const auto where = loop_.sockets().reached_at(each.id))
        news.reached_at.emplace(each.id, *where);
    for (const auto& [gone, how] : current->removed)
      loop_.sockets().forget(gone);
    engine_->post_to<actors::name_service>(std::move(news));
    engine_->progress().nudge();
  }
  if (summary.is_serving && !is_serving && !has_left_) {
    ++summary.lapses;
    engine_->post_to<actors::name_service>(actors::lease_ended{});
  }
  summary.self = protocol.id();
  summary.view = current != nullptr ? current->number : 0;
  summary.is_serving = is_serving;
  summary.members = current != nullptr ? current->members.size() : 0;
  summary.unreachable = unreachable.size();
  published_.unreachable = std::move(unreachable);
  session_.state()->publish(published_);
  const std::lock_guard lock{mutex_};
  changed_.notify_all();
}

/// Ends the wait in `join` once the first join has succeeded or failed. Later problems are logged.
void cluster_member::watch_join(const clusters::membership& protocol, clock::time_point now) {
  std::string problem = loop_.sockets().take_mismatch();
  if (const auto two = protocol.conflict())
    problem = fmt::format("the seeds {} and {} are in two different clusters",
                          actors::address_of({.address = two->first}),
                          actors::address_of({.address = two->second}));
  if (protocol.ended() == ending::refused)
    problem = fmt::format("a cluster has at most {} members", clusters::max_members);
  if (has_joined_)
    return problem.empty() ? void() : warn_once(problem);
  has_joined_ = published_.summary.is_serving;
  if (!has_joined_ && problem.empty() && now < join_by_)
    return;
  const std::lock_guard lock{mutex_};
  if (!join_failure_)
    join_failure_ = has_joined_ ? "" : problem.empty() ? loop_.describe_seeds(protocol) : problem;
  changed_.notify_all();
}

void cluster_member::warn_once(const std::string& why) {
  constexpr std::size_t most = 100;
  if (warnings_.size() < most && warnings_.insert(why).second)
    log_.warning("{}: {}", engine_->address(), why);
}

void cluster_member::await_draining(deadline limit) {
  std::unique_lock lock{mutex_};
  changed_.wait_until(lock, limit.when(), [&] {
    const actors::membership_state::snapshot now = session_.state()->get();
    return !now.summary.is_serving ||
           now.current->members[*now.current->rank_of(now.summary.self)].is_draining;
  });
}

void cluster_member::leave(deadline limit) {
  const std::lock_guard lock{mutex_};
  leave_by_ = leave_by_.value_or(limit.when());
  // Only wakes the thread.
  loop_.post([](clusters::membership& /*protocol*/, clock::time_point /*now*/) {});
}

cluster_member::clock::time_point cluster_member::leave_if_due(clusters::membership& protocol,
                                                               clock::time_point now) {
  std::unique_lock lock{mutex_};
  const std::optional<clock::time_point> limit = leave_by_;
  lock.unlock();
  if (!limit || has_left_)
    return clock::time_point::max();
  const std::shared_ptr<directory> hosted = session_.own_directory();
  const bool has_stopped = hosted == nullptr || hosted->await_idle(false, now);
  if (!has_stopped && now < *limit)
    return now + 2ms;
  has_left_ = true;
  protocol.leave(now, has_stopped);
  return now;
}

void cluster_member::stop() noexcept {
  leave(std::chrono::seconds{0});
  const std::lock_guard lock{thread_mutex_};
  if (thread_.joinable())
    thread_.join();
}

} // namespace troupe::detail
