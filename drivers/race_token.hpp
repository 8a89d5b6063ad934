#pragma once

#include "drivers/descriptor.hpp"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#include <sys/stat.h>

#include <array>
#include <cstdint>
#endif

namespace troupe::drivers {

/// Shows ThreadSanitizer the order that a ring or a socket gives two nodes of one process. It
/// cannot see that itself: they map a ring at different addresses, and use a socket by bare system
/// calls. In any other build this does nothing.
class race_token {
public:
#ifdef __SANITIZE_THREAD__
  /// All sockets share one token, since a connection's two ends have no identifier in common.
  race_token() noexcept = default;

  explicit race_token(const descriptor& file) noexcept {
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
  static inline std::array<std::uint64_t, 1021> tokens;
  static inline std::uint64_t of_sockets;
  void* token_ = &of_sockets;
#else
  race_token() noexcept = default;
  explicit race_token(const descriptor& /*file*/) noexcept {}

  void release() const noexcept {}
  void acquire() const noexcept {}
#endif
};

} // namespace troupe::drivers
