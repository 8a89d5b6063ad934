#include "drivers/waiting_driver.hpp"

#include <sys/epoll.h>

#include <condition_variable>
#include <map>

#include "drivers/doorbell.hpp"
#include "drivers/driver_lock.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;

bool blocks_to_receive(const capabilities& can) noexcept {
  return can.supports_recv_wait && (can.prefers_recv_wait || !can.supports_wait_any);
}

class waiting_driver final : public driver, completion_source {
public:
  explicit waiting_driver(std::unique_ptr<driver> plain)
      : plain_{std::move(plain)}, source_{plain_->source()}, can_{plain_->declare()},
        traits_{plain_->describe()}, lock_{can_.reentrance} {
    wake_on(bell_.get());
    if (blocks_to_receive(can_))
      receiver_ = start_service_thread("troupe.recv", [this] { await_packets(); });
    if (can_.prefers_send_wait)
      sender_ = start_service_thread("troupe.send", [this] { await_sends(); });
  }

  ~waiting_driver() override {
    update([&] { stopping_ = true; });
    for (std::thread* each : {&receiver_, &sender_})
      if (each->joinable())
        each->join();
  }

  capabilities declare() const override {
    capabilities can = can_;
    can.supports_wait_any = true;
    can.batches_posts = false;
    can.prefers_wait_any = can.prefers_wait_any || can.prefers_send_wait ||
                           (can.prefers_recv_wait && can.supports_recv_wait);
    return can;
  }

  rail_traits describe() const override { return traits_; }
  completion_source& source() noexcept override { return *this; }

  void open() override { call(&driver::open); }

  driver_offer offer(link_id link) override { return call(&driver::offer, link); }

  void connect(link_id link, const driver_offer& theirs) override {
    const auto held = lock_.enter();
    plain_->connect(link, theirs);
    if (sleeps_by_itself())
      wake_on(source_.descriptor());
  }

  void probe(link_id link) override { call(&driver::probe, link); }

  bool disconnect(link_id link) override {
    std::unique_lock lock{mutex_};
    std::erase_if(sends_, [&](const auto& entry) { return entry.second.track.link() == link; });
    changed_.wait(lock, [&] { return awaited_link_ != link; });
    lock.unlock();
    return call(&driver::disconnect, link);
  }

  send_window lend(track_id track, std::size_t bytes) override {
    const auto held = lock_.enter(track);
    send_window window = plain_->lend(track, bytes);
    window.shortcut = {}; // The shortcut would bypass the lock.
    return window;
  }

  void send_lent(track_id track, std::span<std::byte> packet) override {
    const auto held = lock_.enter(track);
    plain_->send_lent(track, packet);
  }

  void post_send(track_id track, std::span<const std::span<const std::byte>> segments) override {
    post(&driver::post_send, track, segments);
  }

  void post_send_data(track_id track, const const_layout& data, std::uint64_t offset,
                      std::size_t bytes) override {
    post(&driver::post_send_data, track, data, offset, bytes);
  }

  void prefetch_send(std::span<const std::byte> payload) override {
    call(&driver::prefetch_send, payload);
  }

  void prefetch_recv(std::span<std::byte> destination) override {
    call(&driver::prefetch_recv, destination);
  }

  std::optional<remote_key> expose(link_id link, const const_layout& payload) override {
    return call(&driver::expose, link, payload);
  }

  std::optional<remote_key> admit(link_id link, const layout& destination,
                                  std::uint64_t token) override {
    return call(&driver::admit, link, destination, token);
  }

  void conceal(link_id link, const remote_key& key) override { call(&driver::conceal, link, key); }

  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t bytes, std::uint64_t token) override {
    return call(&driver::read, link, key, destination, offset, bytes, token);
  }

  void write(link_id link, const remote_key& key, const const_layout& source, bool immediate,
             std::uint64_t token) override {
    call(&driver::write, link, key, source, immediate, token);
  }

  std::optional<remote_key> open_region(link_id link, const layout& memory,
                                        bool writable) override {
    return call(&driver::open_region, link, memory, writable);
  }

  std::shared_ptr<std::byte> map_region(link_id link, const remote_key& key, std::uint64_t bytes,
                                        bool writable) override {
    return call(&driver::map_region, link, key, bytes, writable);
  }

  std::shared_ptr<mapping_guard> guard_of(link_id link) override {
    return call(&driver::guard_of, link);
  }

  bool access_region(link_id link, const remote_key& key, std::uint64_t offset,
                     std::span<std::byte> near, bool writes, std::uint64_t token) override {
    return call(&driver::access_region, link, key, offset, near, writes, token);
  }

private:
  struct posted_sends {
    track_id track;
    std::size_t count = 0;
    bool has_left = false; ///< The oldest send has left, and no poll has reported that yet.
  };

  template <class Call, class... Arguments>
  auto call(Call member, const Arguments&... arguments)
      -> std::invoke_result_t<Call, driver&, const Arguments&...> {
    const auto held = lock_.enter();
    return (*plain_.*member)(arguments...);
  }

  template <class Call, class... Arguments>
  void post(Call member, track_id track, const Arguments&... arguments) {
    {
      const auto held = lock_.enter(track);
      (*plain_.*member)(track, arguments...);
    }
    if (can_.prefers_send_wait)
      update([&] { ++sends_.try_emplace(track.index(), posted_sends{track}).first->second.count; });
  }

  template <class Change>
  void update(Change change) {
    const std::lock_guard lock{mutex_};
    change();
    changed_.notify_all();
  }

  bool sleeps_by_itself() const noexcept { return can_.supports_wait_any && !receiver_.joinable(); }

  /// Adding a descriptor again does no harm.
  void wake_on(int readable) const noexcept {
    epoll_event wanted{EPOLLIN, {}};
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, readable, &wanted);
  }

  std::size_t poll(std::span<driver_event> events) override {
    const std::size_t count = [&] {
      const auto held = lock_.enter();
      return source_.poll(events);
    }();
    for (const driver_event& event : events.first(count))
      if (event.what == driver_event::type::sent && can_.prefers_send_wait)
        update([&] { note_sent(event.track); });
    return count;
  }

  void note_sent(track_id track) {
    const auto found = sends_.find(track.index());
    if (found == sends_.end())
      return;
    found->second.has_left = false;
    if (--found->second.count == 0)
      sends_.erase(found);
    ++sent_events_;
  }

  bool peek() override {
    const auto held = lock_.enter();
    return source_.peek();
  }

  std::optional<std::chrono::nanoseconds> arm() override {
    if (receiver_.joinable()) {
      update([&] { armed_ = true; });
      return std::nullopt;
    }
    const auto held = lock_.enter();
    return can_.supports_wait_any ? source_.arm() : 1ms;
  }

  void disarm() override {
    update([&] { armed_ = false; });
    bell_.clear();
    if (sleeps_by_itself()) {
      const auto held = lock_.enter();
      source_.disarm();
    }
  }

  int descriptor() const noexcept override { return epoll_.get(); }

  void post_recv(track_id track, std::span<std::byte> buffer) override {
    const auto held = lock_.enter();
    source_.post_recv(track, buffer);
  }

  void post_recv_any(std::span<std::byte> buffer) override {
    const auto held = lock_.enter();
    source_.post_recv_any(buffer);
  }

  /// How long one call blocks.
  std::chrono::nanoseconds slice() const noexcept { return lock_.excludes() ? 1ms : 20ms; }

  void await_packets() {
    std::unique_lock lock{mutex_};
    while (changed_.wait(lock, [&] { return armed_ || stopping_; }), !stopping_) {
      lock.unlock();
      auto held = lock_.enter();
      const bool ready = source_.await_recv(slice());
      held = {};
      lock.lock();
      if (ready) {
        armed_ = false;
        bell_.ring();
      }
    }
  }

  /// The track after the `last` one that has a send to wait for.
  std::optional<track_id> next_to_await(track_id last) const {
    std::optional<track_id> first;
    for (const auto& [index, each] : sends_) {
      if (!each.has_left && index > last.index())
        return each.track;
      if (!each.has_left && !first)
        first = each.track;
    }
    return first;
  }

  void await_sends() {
    std::unique_lock lock{mutex_};
    track_id track;
    while (changed_.wait(lock, [&] { return next_to_await(track) || stopping_; }), !stopping_) {
      track = *next_to_await(track);
      awaited_link_ = track.link();
      const std::uint64_t sent_before = sent_events_;
      lock.unlock();
      auto held = lock_.enter(track);
      const bool has_left = plain_->await_send(track, slice());
      held = {};
      lock.lock();
      awaited_link_.reset();
      changed_.notify_all();
      // If a poll has come between, the answer may be about a send that it has reported.
      if (const auto found = sends_.find(track.index()); has_left && found != sends_.end()) {
        found->second.has_left = sent_events_ == sent_before;
        bell_.ring();
      }
    }
  }

  std::unique_ptr<driver> plain_;
  completion_source& source_;
  capabilities can_;
  rail_traits traits_;
  driver_lock lock_;
  doorbell bell_;
  drivers::descriptor epoll_{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};

  std::mutex mutex_; ///< Guards what follows.
  std::condition_variable changed_;
  bool stopping_ = false;
  bool armed_ = false;
  std::map<std::size_t, posted_sends> sends_; ///< By track.
  std::uint64_t sent_events_ = 0;
  std::optional<link_id> awaited_link_;

  std::thread receiver_;
  std::thread sender_;
};

} // namespace

std::unique_ptr<driver> with_helper_threads(std::unique_ptr<driver> plain) {
  const capabilities can = plain->declare();
  if (!blocks_to_receive(can) && !can.prefers_send_wait)
    return plain;
  return std::make_unique<waiting_driver>(std::move(plain));
}

} // namespace troupe::drivers
