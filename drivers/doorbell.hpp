#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <span>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// Wakes a thread, in this process or another, that sleeps on its descriptor.
class doorbell {
public:
  doorbell()
      : event_{checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd")} {}

  explicit doorbell(descriptor event) noexcept : event_{std::move(event)} {}

  void ring() const noexcept { ::eventfd_write(event_.get(), 1); }

  void clear() const noexcept {
    eventfd_t rings = 0;
    ::eventfd_read(event_.get(), &rings);
  }

  int get() const noexcept { return event_.get(); }

private:
  descriptor event_;
};

/// Sleeps until one of `descriptors` is ready or a signal comes. Returns false if `limit` is first.
inline bool await_any(std::span<pollfd> descriptors, std::chrono::nanoseconds limit) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec timeout{seconds.count(), (limit - seconds).count()};
  return ::ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr) != 0;
}

/// As `await_any`, until `deadline`. If that has passed, it still finds the descriptors that are
/// ready.
inline bool await_any_until(std::span<pollfd> descriptors,
                            std::chrono::steady_clock::time_point deadline) noexcept {
  const auto now = std::chrono::steady_clock::now();
  return await_any(descriptors, std::max(deadline, now) - now);
}

/// Those of `descriptors` that the last sleep has found ready.
inline std::set<int> ready_among(std::span<const pollfd> descriptors) {
  std::set<int> ready;
  for (const pollfd& each : descriptors)
    if (each.revents != 0)
      ready.insert(each.fd);
  return ready;
}

} // namespace troupe::drivers
