#pragma once

#include "drivers/descriptor.hpp"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#include <sys/stat.h>

#include <array>
#include <cstdint>
#endif

namespace troupe::drivers {

/// Shows ThreadSanitizer the order that a ring gives two nodes of one process. It cannot see that
/// itself, since they map the ring at different addresses. In any other build this does nothing.
class race_token {
public:
#ifdef __SANITIZE_THREAD__
  explicit race_token(const descriptor& file) noexcept {
    static std::array<std::uint64_t, 1021> tokens;
    struct stat facts {};
    ::fstat(file.get(), &facts);
    token_ = &tokens[facts.st_ino % tokens.size()];
  }

  void release() const noexcept {
    ::__tsan_release(token_);
  }
  void acquire() const noexcept {
    ::__tsan_acquire(token_);
  }

private:
  void* token_;
#else
  explicit race_token(const descriptor& /*file*/) noexcept {}

  void release() const noexcept {}
  void acquire() const noexcept {}
#endif
};

} // namespace troupe::drivers
