#include "drivers/service_thread.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace troupe::drivers {

void request_short_time_slices() noexcept {
  // The kernel's header of `sched_attr` conflicts with the C library's.
  struct {
    std::uint32_t size;
    std::uint32_t policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime;
    std::uint64_t deadline;
    std::uint64_t period;
  } own{};
  if (::syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER)
    return;
  own.runtime = 300'000;
  ::syscall(SYS_sched_setattr, 0, &own, 0);
}

} // namespace troupe::drivers
