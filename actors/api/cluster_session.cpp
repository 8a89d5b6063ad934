#include "actors/api/cluster_session.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "actors/api/calls.hpp"
#include "actors/api/cluster_calls.hpp"
#include "actors/api/cluster_member.hpp"
#include "actors/api/continuations.hpp"
#include "actors/api/engine.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/key_file.hpp"
#include "drivers/join/service.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::detail {

using actors::call;

namespace {

/// Waits for `step`, and frees it.
std::optional<error> outcome_of(operation& step) {
  const request pending = access::adopt(step);
  step.group->owner->progress().wait(std::array{&step}, deadline{}.when());
  return pending.failure();
}

} // namespace

cluster_session::cluster_session() = default;
cluster_session::~cluster_session() = default;

void cluster_session::prepare_member(drivers::job_session& place,
                                     const protocols::settings& settings) {
  member_ = std::make_unique<cluster_member>(*this, place, settings);
}

void cluster_session::start(const std::shared_ptr<engine>& first, bool reports_stalls) {
  current_ = first;
  if (reports_stalls)
    stall_signal_ = drivers::signal_watch::start(SIGUSR1, [this] {
      if (const std::shared_ptr<engine> runner = current())
        runner->report_stalls();
    });
  if (member_ == nullptr)
    return;
  try {
    if (first->embedded())
      own_directory_ = start_directory({});
    member_->join();
  } catch (...) {
    const std::shared_ptr<engine> last = pin_engine();
    last->close_and_report(std::chrono::milliseconds{200});
    last->stop();
    throw;
  }
  if (first->settings().drain_on_sigterm)
    termination_ = drivers::signal_watch::start(SIGTERM, [this] { drain_and_exit(); });
}

std::shared_ptr<engine> cluster_session::current() const {
  const std::lock_guard lock{mutex_};
  return current_.lock();
}

bool cluster_session::replace(const std::shared_ptr<engine>& next) {
  // Declared before the lock, so that the old engine is released outside it.
  std::shared_ptr<engine> before = next;
  const std::lock_guard lock{mutex_};
  if (is_pinned_)
    return false;
  current_ = next;
  renewed_.swap(before);
  return true;
}

std::shared_ptr<engine> cluster_session::pin_engine() {
  const std::lock_guard lock{mutex_};
  is_pinned_ = true;
  return current_.lock();
}

std::shared_ptr<directory> cluster_session::start_directory(std::string addresses) {
  const std::shared_ptr<engine> runner = current();
  const bool is_own = addresses.empty();
  return directory::start({system_of(*runner), make_cluster_calls(runner),
                           is_own ? state_ : nullptr, std::move(addresses), runner->known().log,
                           runner->settings().close_timeout});
}

std::shared_ptr<directory> cluster_session::own_directory() const {
  const std::lock_guard lock{mutex_};
  return own_directory_;
}

std::shared_ptr<directory> cluster_session::client_directory(const std::string& addresses) {
  std::unique_lock lock{mutex_};
  if (const auto known = client_directories_.find(addresses); known != client_directories_.end())
    return known->second;
  lock.unlock();
  const std::shared_ptr<directory> made = start_directory(addresses);
  lock.lock();
  if (has_stopped_)
    throw error{errc::closed, "this node has been closed"};
  std::shared_ptr<directory> first = client_directories_.emplace(addresses, made).first->second;
  // If another thread was quicker, `made` must be destroyed outside the lock.
  lock.unlock();
  return first;
}

std::vector<std::shared_ptr<directory>> cluster_session::directories() const {
  std::vector<std::shared_ptr<directory>> all;
  const std::lock_guard lock{mutex_};
  for (const auto& [addresses, each] : client_directories_)
    all.push_back(each);
  all.push_back(own_directory_);
  std::erase(all, nullptr);
  return all;
}

void cluster_session::begin_draining() {
  if (member_ == nullptr)
    return;
  state_->is_draining = true;
  state_->post([](clusters::membership& protocol, auto /*now*/) { protocol.drain(); });
  if (const std::shared_ptr<directory> own = own_directory())
    own->stop_hosting();
}

void cluster_session::hand_over(deadline limit) {
  const std::shared_ptr<directory> own = own_directory();
  const bool has_duties = own != nullptr && own->needs_draining();
  if (has_duties) {
    begin_draining();
    // The other members go on sending here until a view has this one as draining.
    if (!own->roles().empty())
      member_->await_draining(limit);
    own->await_idle(false, limit.when());
  }
  // Messages for which no actor can be found must not hold up the close for long.
  const auto until = std::min(limit.when(), deadline{std::chrono::seconds{5}}.when());
  for (const std::shared_ptr<directory>& each : directories())
    each->await_idle(true, until);
  // The answers to requests that have been forwarded come back through this node.
  if (const std::shared_ptr<engine> owner = has_duties ? current() : nullptr) {
    const auto soon = std::min(limit.when(), deadline{std::chrono::seconds{1}}.when());
    std::ignore = outcome_of(*actors::start_broker_call(*owner, std::nullopt, nullptr, soon));
  }
}

void cluster_session::hand_over_then(deadline limit, const std::function<void()>& then) {
  const std::shared_ptr<directory> own = own_directory();
  if (own == nullptr || !own->is_hosting() || !own->needs_draining())
    return then();
  begin_draining();
  const drivers::signals_blocked for_the_thread;
  const std::lock_guard lock{mutex_};
  auto thread = std::async(std::launch::async, [this, limit, then] {
    hand_over(limit);
    then();
  });
  tasks_.push_back({nullptr, {}, std::move(thread)});
}

void cluster_session::leave_after(operation& closing, deadline limit) {
  if (member_ == nullptr)
    return;
  begin_draining();
  when_finished(closing, [self = shared_from_this(), limit] { self->member_->leave(limit); });
}

void cluster_session::drain_and_exit() noexcept {
  const std::shared_ptr<engine> owner = pin_engine();
  const deadline limit{owner->settings().close_timeout};
  const auto await = [](operation* step) {
    if (const auto failure = outcome_of(*step); failure && failure->code() != errc::closed)
      drivers::logger::error("{}", failure->what());
  };
  hand_over(limit);
  await(actors::start_broker_call(*owner, std::nullopt, nullptr, limit));
  await(actors::start_call(
      *owner, std::make_shared<call>(call{call::type::dismiss, "ending the published actors"}),
      limit));
  // What the actors have sent still gets a moment, even if ending them has used up the time.
  owner->close_and_report(std::max(limit.when(), deadline{std::chrono::seconds{1}}.when()));
  member_->stop();
  std::fflush(nullptr);
  std::_Exit(0);
}

void cluster_session::find_server(engine& asker, std::shared_ptr<const call> asked,
                                  std::string address, deadline limit) {
  const auto search = [owner = &asker, asked, address = std::move(address),
                       limit](const drivers::doorbell* cancel) {
    actors::server_found found{asked, std::nullopt, {}};
    try {
      const drivers::keyring keys = drivers::cluster_keys(owner->settings());
      const auto until = std::min(limit.when(), deadline{owner->settings().connect_timeout}.when());
      const drivers::server_record server =
          drivers::inquire({address, keys, until, false, cancel}).server;
      if (server.member.at.host != drivers::host_identity() || server.took_client_key)
        owner->reach_other_hosts();
      found.id = owner->control().visit(server, keys);
    } catch (const std::runtime_error& failure) {
      found.failure = failure.what();
    }
    owner->post_to<actors::name_service>(std::move(found));
  };
  try {
    start_search(asker, search);
  } catch (const std::runtime_error& failure) { // No thread or descriptor is left.
    asker.post_to<actors::name_service>(
        actors::server_found{std::move(asked), std::nullopt, failure.what()});
  }
}

void cluster_session::start_search(const engine& asker,
                                   const std::function<void(const drivers::doorbell*)>& search) {
  auto cancel = std::make_shared<drivers::doorbell>();
  task started{&asker, cancel, {}};
  const std::lock_guard lock{mutex_};
  std::erase_if(tasks_, [](const task& each) {
    return each.thread.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  });
  const drivers::signals_blocked for_the_thread;
  if (has_stopped_ || current_.lock().get() != &asker)
    return;
  // The future keeps this function, and would keep the descriptor with it.
  started.thread = std::async(std::launch::async, [search, cancel = std::move(cancel)]() mutable {
    search(std::exchange(cancel, nullptr).get());
  });
  tasks_.push_back(std::move(started));
}

void cluster_session::end_searches(const engine* spared) {
  // Declared before the lock, so that the threads are joined outside it.
  std::vector<task> ended;
  const std::lock_guard lock{mutex_};
  for (task& each : std::exchange(tasks_, {}))
    (spared != nullptr && each.asker == spared ? tasks_ : ended).push_back(std::move(each));
  for (const task& each : ended)
    if (const auto cancel = each.cancel.lock())
      cancel->ring();
}

void cluster_session::stop() noexcept {
  termination_.reset();
  stall_signal_.reset();
  if (member_ != nullptr)
    member_->stop();
  std::unique_lock lock{mutex_};
  has_stopped_ = is_pinned_ = true;
  lock.unlock();
  end_searches();
  for (const std::shared_ptr<directory>& each : directories())
    each->close();
  state_->close();
  // Taken under the lock, and destroyed outside it.
  lock.lock();
  const auto directory = std::exchange(own_directory_, nullptr);
  const auto clients = std::exchange(client_directories_, {});
  const auto last = std::exchange(renewed_, nullptr);
  lock.unlock();
}

} // namespace troupe::detail
