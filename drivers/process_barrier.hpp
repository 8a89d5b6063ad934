#pragma once

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace troupe::drivers {

/// Returns whether the kernel allows `process_barrier`. Slow if the process has several threads.
inline bool enable_process_barrier() noexcept {
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/// Returns whether the kernel allows `host_barrier`, which from then on reaches this process too.
inline bool enable_host_barrier() noexcept {
  static const bool is_allowed =
      ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
  return is_allowed;
}

inline void issue_barrier(membarrier_cmd reach) noexcept {
  if (::syscall(SYS_membarrier, reach, 0, 0) != 0) {
    std::perror("troupe: membarrier was allowed when the node started, and must stay so");
    std::abort();
  }
}

/// Acts as a full memory barrier in every thread of this process.
inline void process_barrier() noexcept {
  issue_barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

/// Acts as a full memory barrier in every process of this host that has enabled it.
inline void host_barrier() noexcept {
  issue_barrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}

} // namespace troupe::drivers
