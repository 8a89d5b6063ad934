#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>

#include <fmt/format.h>

namespace troupe::drivers {

/// Returns `call(address, length)`, for the address of a Unix socket that is not a file.
template <class Call>
auto with_abstract_name(const char* prefix, std::uint64_t number, Call call) {
  sockaddr_un at{AF_UNIX, {}};
  const char* const end = fmt::format_to(&at.sun_path[1], "{}-{:016x}", prefix, number);
  return call(reinterpret_cast<const sockaddr*>(&at),
              static_cast<socklen_t>(end - reinterpret_cast<const char*>(&at)));
}

} // namespace troupe::drivers
