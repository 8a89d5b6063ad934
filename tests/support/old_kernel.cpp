// Preloaded, it refuses to cap TCP's back-off, as Linux does before 6.15.

#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int setsockopt(int socket, int level, int option, const void* value,
                          socklen_t length) noexcept {
  constexpr int tcp_rto_max_ms = 44;
  if (level != IPPROTO_TCP || option != tcp_rto_max_ms)
    return static_cast<int>(::syscall(SYS_setsockopt, socket, level, option, value, length));
  errno = ENOPROTOOPT;
  return -1;
}
