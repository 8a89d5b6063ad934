#include "drivers/standby.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

namespace troupe::drivers {
namespace {

int control(const descriptor& poller, int change, int watched, std::uint32_t events) noexcept {
  epoll_event event{events, {.fd = watched}};
  return ::epoll_ctl(poller.get(), change, watched, &event);
}

} // namespace

standby::standby()
    : poller_{checked(::epoll_create1(EPOLL_CLOEXEC), "cannot create an epoll instance")},
      timer_{checked(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                     "cannot create a timer")} {
  // Each ring or expiry is an edge of its own, so neither descriptor is ever read.
  for (const int each : {timer_.get(), bell_.get()})
    checked(control(poller_, EPOLL_CTL_ADD, each, EPOLLIN | EPOLLET), "epoll_ctl");
}

bool standby::listen_to(int descriptor) const noexcept {
  return control(poller_, EPOLL_CTL_MOD, descriptor, EPOLLIN | EPOLLONESHOT) == 0 ||
         control(poller_, EPOLL_CTL_ADD, descriptor, EPOLLIN | EPOLLONESHOT) == 0;
}

void standby::ignore(int descriptor) const noexcept {
  control(poller_, EPOLL_CTL_MOD, descriptor, EPOLLONESHOT);
}

void standby::set_timer(clock::time_point when) noexcept {
  const std::lock_guard lock{mutex_};
  if (when >= due_.load())
    return;
  due_ = when;
  // A time of zero would stop the timer.
  const auto since_boot = std::max(when.time_since_epoch(), clock::duration{1});
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const itimerspec once{{}, {seconds.count(), (since_boot - seconds).count()}};
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

standby::cause standby::await() noexcept {
  std::array<epoll_event, 8> events; // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), -1);
  const std::span ready{events.data(), static_cast<std::size_t>(std::max(count, 0))};
  const auto is_timer = [&](const epoll_event& each) { return each.data.fd == timer_.get(); };
  if (std::ranges::any_of(ready, is_timer)) {
    const std::lock_guard lock{mutex_};
    due_ = clock::time_point::max();
  }
  return std::ranges::all_of(ready, is_timer) ? cause::timer : cause::event;
}

} // namespace troupe::drivers
