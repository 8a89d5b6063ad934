#pragma once

#include <sys/eventfd.h>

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

} // namespace troupe::drivers
