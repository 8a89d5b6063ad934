#include "actors/runtime/actor_runner.hpp"

#include <absl/hash/hash.h>

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

/// How long a batch may keep its thread, once so many `turns` have begun. Other cores should share
/// actors beside whose work a hand-off costs little.
constexpr std::chrono::microseconds time_for(std::size_t turns) noexcept {
  return std::min<std::chrono::microseconds>(500us + static_cast<int>(turns) * 20us, 4ms);
}

constexpr auto slow_turn = 2ms;

} // namespace

actor_runner::slow_actor& actor_runner::record_of(seam::task job) noexcept {
  return slow_[absl::Hash<const void*>{}(job.identity()) % slow_.size()];
}

void actor_runner::take(seam::task job) {
  if (collector() == this) {
    const std::lock_guard lock{mutex_};
    slow_actor& record = record_of(job);
    const bool is_slow = record.identity == job.identity() && record.turns_away > 0;
    record.turns_away -= is_slow ? 1 : 0;
    if (!is_slow && claimant_ == std::thread::id{} && !has_stopped_) {
      ready_.push_back(job);
      has_ready_.store(true, std::memory_order_relaxed);
      return;
    }
  }
  job.hand_back(system_);
}

void actor_runner::hand_back_all() noexcept {
  for (const seam::task job : std::span{ready_}.subspan(std::exchange(next_, 0)))
    job.hand_back(system_);
  ready_.clear();
  has_ready_.store(false, std::memory_order_relaxed);
}

void actor_runner::stop_collecting() noexcept {
  if (std::exchange(collector(), nullptr) != this || !has_ready())
    return;
  const std::lock_guard lock{mutex_};
  hand_back_all();
}

bool actor_runner::claim() noexcept {
  const std::lock_guard lock{mutex_};
  if (!has_ready())
    return false;
  has_ready_.store(false, std::memory_order_relaxed);
  claimant_ = std::this_thread::get_id();
  return true;
}

void actor_runner::run(drivers::standby& standby, bool is_unarmed) noexcept {
  constexpr std::size_t messages_per_turn = 256;
  constexpr int turns_away_when_slow = 64;
  std::unique_lock lock{mutex_};
  const auto start = clock::now();
  if (is_unarmed || ready_.size() > 1) {
    watched_since_ = start;
    standby.wake_by(start + time_for(1));
  }
  for (auto now = start; next_ < ready_.size() && now - start < time_for(next_);) {
    const seam::task job = ready_[next_++];
    lock.unlock();
    job.run(host_, messages_per_turn, host_);
    const auto began = std::exchange(now, clock::now());
    lock.lock();
    if (now - began >= slow_turn)
      record_of(job) = {job.identity(), turns_away_when_slow};
  }
  hand_back_all();
  watched_since_.reset();
  claimant_ = {};
}

bool actor_runner::rescue(drivers::standby& standby) noexcept {
  if (!is_enabled_)
    return false;
  const std::lock_guard lock{mutex_};
  if (!watched_since_)
    return false;
  if (const auto limit = *watched_since_ + time_for(next_); clock::now() < limit) {
    standby.wake_by(limit);
    return false;
  }
  watched_since_.reset();
  hand_back_all();
  return true;
}

std::thread::id actor_runner::stop() noexcept {
  const std::lock_guard lock{mutex_};
  has_stopped_ = true;
  hand_back_all();
  return claimant_;
}

} // namespace troupe::actors
