#pragma once

#include <unistd.h>

#include <utility>

namespace troupe::mpi {

/// Owns a file descriptor, unless that is negative.
class descriptor {
public:
  explicit descriptor(int number = -1) noexcept : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{other.release()} {}

  descriptor& operator=(descriptor&& other) noexcept {
    const descriptor old{std::exchange(number_, other.release())};
    return *this;
  }

  ~descriptor() {
    if (number_ >= 0)
      ::close(number_);
  }

  int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }
  explicit operator bool() const noexcept { return number_ >= 0; }

private:
  int number_;
};

} // namespace troupe::mpi
