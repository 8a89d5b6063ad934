#include "drivers/ofi/provider_sockets.hpp"

#include <filesystem>

#include "drivers/ip/tcp.hpp"

namespace troupe::drivers::ofi {
namespace {

template <class Visit>
void for_each_socket(Visit visit) noexcept {
  std::error_code failure;
  for (std::filesystem::directory_iterator entry{"/proc/self/fd", failure}, end; entry != end;
       entry.increment(failure)) {
    // Closing a copy of a file would drop the application's locks on it.
    if (std::error_code gone; !entry->is_socket(gone))
      continue;
    // Another thread could close the original, and use its number again.
    visit(descriptor{::fcntl(std::atoi(entry->path().filename().c_str()), F_DUPFD_CLOEXEC, 0)});
  }
}

/// Whether `socket` is the listener at `own`, or has come from it.
bool is_at(const descriptor& socket, const ip_endpoint& own) noexcept {
  const ip_endpoint near = near_end(socket);
  int type = 0;
  socklen_t length = sizeof type;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &length);
  return type == SOCK_STREAM && near.address == own.address && near.port == own.port;
}

} // namespace

void break_connections(const ip_endpoint& own, const ip_endpoint& lost, bool has_others,
                       std::chrono::nanoseconds timeout) noexcept {
  for_each_socket([&](const descriptor& socket) {
    const ip_endpoint far = far_end(socket);
    if (far.address != lost.address)
      return;
    const bool is_accepted = is_at(socket, own);
    if (is_accepted ? !has_others : far.port == lost.port)
      ::shutdown(socket.get(), SHUT_RDWR);
    else if (is_accepted)
      limit_silence(socket, timeout);
  });
}

int shut_down_listener(const ip_endpoint& own) noexcept {
  int count = 0;
  for_each_socket([&](const descriptor& socket) {
    if (is_at(socket, own) && ::shutdown(socket.get(), SHUT_RD) == 0)
      ++count;
  });
  return count;
}

} // namespace troupe::drivers::ofi
