#include "drivers/ofi/provider_sockets.hpp"

#include <filesystem>

#include "drivers/ip/tcp.hpp"

namespace troupe::drivers::ofi {

void break_connections(const ip_endpoint& own, const ip_endpoint& lost, bool has_others,
                       std::chrono::nanoseconds timeout) noexcept {
  std::error_code failure;
  for (std::filesystem::directory_iterator entry{"/proc/self/fd", failure}, end; entry != end;
       entry.increment(failure)) {
    // Closing a copy of a file would drop the application's locks on it.
    if (std::error_code gone; !entry->is_socket(gone))
      continue;
    // Another thread could close the original, and use its number again.
    const descriptor socket{
        ::fcntl(std::atoi(entry->path().filename().c_str()), F_DUPFD_CLOEXEC, 0)};
    const ip_endpoint far = far_end(socket);
    if (far.address != lost.address)
      continue;
    const ip_endpoint near = near_end(socket);
    const bool is_accepted = near.address == own.address && near.port == own.port;
    if (is_accepted ? !has_others : far.port == lost.port)
      ::shutdown(socket.get(), SHUT_RDWR);
    else if (is_accepted)
      limit_silence(socket, timeout);
  }
}

} // namespace troupe::drivers::ofi
