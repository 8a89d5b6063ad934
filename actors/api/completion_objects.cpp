#include <deque>
#include <limits>
#include <mutex>

#include <troupe/completion.hpp>

#include "actors/api/waiting.hpp"
#include "actors/services/rma/target.hpp"
#include "protocols/actor_message.hpp"

namespace troupe {
namespace {

using detail::engine;

/// Holds the events of a queue or a synchronizer.
class event_store final : public detail::sink {
public:
  event_store(const lane& home, std::size_t batch, std::size_t capacity)
      : home_{detail::access::engine_of(home)}, batch_{batch}, capacity_{capacity} {}

  bool offer(event& happened, const actors::environment* retrier) override {
    return add(happened, retrier, 0);
  }

  bool offer_message(event& happened, const actors::environment* retrier) override {
    return add(happened, retrier, protocols::message_cost(happened.data.size()));
  }

  std::size_t size() const noexcept { return size_; }

  /// Passes the oldest batch to `use`, if it is whole now or after a poll.
  template <class Use>
  bool poll(Use use) {
    if (size_ < batch_)
      home_->progress().poll_as_caller();
    return take(use);
  }

  template <class Use>
  void wait(Use use, deadline limit, std::string_view what) {
    do
      await_condition(
          *home_, [&] { return size_ >= batch_; }, limit, what);
    while (!take(use));
  }

private:
  bool add(event& happened, const actors::environment* retrier, std::uint64_t cost) {
    {
      const std::lock_guard lock{mutex_};
      const bool is_past_window =
          cost != 0 && unread_ >= home_->settings().active_window && events_.size() >= batch_;
      if ((events_.size() >= capacity_ || is_past_window) && retrier != nullptr) {
        refused_.insert(retrier->owner.lock());
        return false;
      }
      events_.emplace_back(std::move(happened), cost);
      unread_ += cost;
      size_ = events_.size();
    }
    home_->progress().announce();
    return true;
  }

  template <class Use>
  bool take(Use use) {
    std::unique_lock lock{mutex_};
    if (events_.size() < batch_)
      return false;
    for (std::size_t i = 0; i < batch_; ++i, events_.pop_front()) {
      unread_ -= events_.front().second;
      use(std::move(events_.front().first));
    }
    size_ = events_.size();
    const auto lanes = std::exchange(refused_, {});
    lock.unlock();
    for (const std::shared_ptr<engine>& each : lanes)
      each->post(actors::room_made{});
    return true;
  }

  std::shared_ptr<engine> home_;
  std::size_t batch_;
  std::size_t capacity_;
  std::atomic<std::size_t> size_ = 0;
  std::mutex mutex_;
  std::deque<std::pair<event, std::uint64_t>> events_; ///< With what each adds to `unread_`.
  std::uint64_t unread_ = 0;                  ///< The cost of the active messages in `events_`.
  std::set<std::shared_ptr<engine>> refused_; ///< The lanes that hold events back for lack of room.
};

class counting_sink final : public detail::sink {
public:
  explicit counting_sink(const lane& home) : home_{detail::access::engine_of(home)} {}

  bool offer(event& happened, const actors::environment* /*retrier*/) override {
    if (happened.failure) {
      const std::lock_guard lock{mutex_};
      failure_ = failure_.value_or(*happened.failure);
      failed_ = true;
    }
    ++count_;
    home_->progress().announce();
    return true;
  }

  std::uint64_t count() const noexcept { return count_; }

  void wait(std::uint64_t wanted, deadline limit) {
    await_condition(
        *home_, [&] { return count_ >= wanted; }, limit, "a counter");
    if (failed_) {
      const std::lock_guard lock{mutex_};
      throw error{*failure_};
    }
  }

private:
  std::shared_ptr<engine> home_;
  std::atomic<std::uint64_t> count_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::optional<error> failure_;
};

class function_sink final : public detail::sink {
public:
  explicit function_sink(std::function<void(event)> function) : function_{std::move(function)} {
    if (!function_)
      throw error{errc::invalid_argument, "a handler needs a function"};
  }

  bool runs_users_code() const noexcept override { return true; }

  bool offer(event& happened, const actors::environment* /*retrier*/) override {
    function_(std::move(happened));
    return true;
  }

private:
  std::function<void(event)> function_;
};

constexpr std::size_t unbounded = std::numeric_limits<std::size_t>::max();

std::shared_ptr<event_store> make_store(const lane& home, protocols::resource kind,
                                        const setting_values& given) {
  const protocols::settings own =
      detail::access::engine_of(home)->settings().specialised(kind, given);
  if (kind == protocols::resource::synchronizer)
    return std::make_shared<event_store>(home, own.sync_threshold, unbounded);
  return std::make_shared<event_store>(
      home, 1, own.cq_type == "lcrq" ? unbounded : static_cast<std::size_t>(own.cq_default_length));
}

event_store& store_in(detail::sink& base) noexcept {
  return static_cast<event_store&>(base);
}

} // namespace

synchronizer::synchronizer(const lane& home, const setting_values& settings)
    : completion{make_store(home, protocols::resource::synchronizer, settings)} {}

std::optional<std::vector<event>> synchronizer::test() const {
  std::vector<event> events;
  if (!store_in(sink()).poll([&](event&& next) { events.push_back(std::move(next)); }))
    return std::nullopt;
  return events;
}

std::vector<event> synchronizer::wait(deadline limit) const {
  std::vector<event> events;
  store_in(sink()).wait([&](event&& next) { events.push_back(std::move(next)); }, limit,
                        "a synchronizer");
  return events;
}

completion_queue::completion_queue(const lane& home, const setting_values& settings)
    : completion{make_store(home, protocols::resource::queue, settings)} {}

std::optional<event> completion_queue::try_pop() const {
  std::optional<event> oldest;
  store_in(sink()).poll([&](event&& next) { oldest = std::move(next); });
  return oldest;
}

event completion_queue::pop(deadline limit) const {
  event oldest;
  store_in(sink()).wait([&](event&& next) { oldest = std::move(next); }, limit,
                        "a completion queue");
  return oldest;
}

std::size_t completion_queue::size() const {
  return store_in(sink()).size();
}

counter::counter(const lane& home) : completion{std::make_shared<counting_sink>(home)} {}

std::uint64_t counter::count() const {
  return static_cast<counting_sink&>(sink()).count();
}

void counter::wait(std::uint64_t wanted, deadline limit) const {
  static_cast<counting_sink&>(sink()).wait(wanted, limit);
}

handler::handler(std::function<void(event)> function)
    : completion{std::make_shared<function_sink>(std::move(function))} {}

} // namespace troupe
