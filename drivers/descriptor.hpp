#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace troupe::drivers {

/// Throws errno with `what`, and with any limit that it points to. It is in limits.cpp.
[[noreturn]] void throw_system_error(const char* what);

/// Returns the result of a system call, or throws errno with `what` if it is negative.
template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0)
    throw_system_error(what);
  return result;
}

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() noexcept = default;

  /// Renumbers a descriptor that has taken the place of a closed standard stream.
  explicit descriptor(int owned) noexcept : number_{owned} {
    if (owned < 0 || owned > STDERR_FILENO)
      return;
    number_ = ::fcntl(owned, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(owned);
  }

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
    return descriptor{
        checked(::fcntl(borrowed, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "cannot copy a descriptor")};
  }

  const int& get() const noexcept { return number_; }

  explicit operator bool() const noexcept { return number_ >= 0; }

private:
  int number_ = -1;
};

} // namespace troupe::drivers
