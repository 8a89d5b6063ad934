#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace troupe::drivers {

/// Returns the result of a system call, or throws errno with `what` if it is negative.
template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0)
    throw std::system_error{errno, std::generic_category(), what};
  return result;
}

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() noexcept = default;

  explicit descriptor(int owned) noexcept : number_{owned} {}

  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}

  descriptor& operator=(descriptor&& other) noexcept {
    const descriptor old{std::exchange(number_, std::exchange(other.number_, -1))};
    return *this;
  }

  ~descriptor() {
    if (number_ >= 0)
      ::close(number_);
  }

  static descriptor copy_of(int borrowed) {
    return descriptor{checked(::fcntl(borrowed, F_DUPFD_CLOEXEC, 0), "cannot copy a descriptor")};
  }

  int get() const noexcept { return number_; }

  explicit operator bool() const noexcept { return number_ >= 0; }

private:
  int number_ = -1;
};

} // namespace troupe::drivers
