// What the kernel shows of another process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <fstream>
#include <string>

#include <fmt/format.h>

namespace troupe::cli {

/// A number in /proc/PID/status; 0 if the process has gone.
inline std::uint64_t status_field(pid_t process, std::string_view label, int base) {
  std::ifstream status{fmt::format("/proc/{}/status", process)};
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(label))
      return std::stoull(line.substr(label.size()), nullptr, base);
  return 0;
}

inline bool descends_from(pid_t process, pid_t ancestor) {
  while (process > 1 && process != ancestor)
    process = static_cast<pid_t>(status_field(process, "PPid:", 10));
  return process == ancestor;
}

/// Whether it has a handler for the signal, or blocks it in order to wait for it.
inline bool takes_signal(pid_t process, int signal) {
  const std::uint64_t taken =
      status_field(process, "SigCgt:", 16) | status_field(process, "SigBlk:", 16);
  return (taken >> (signal - 1) & 1U) != 0;
}

} // namespace troupe::cli
