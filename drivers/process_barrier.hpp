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

/// Acts as a full memory barrier in every thread of this process.
inline void process_barrier() noexcept {
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    std::perror("troupe: membarrier was allowed when the node started, and must stay so");
    std::abort();
  }
}

} // namespace troupe::drivers
