#pragma once

namespace troupe::drivers {

/// Tells the processor that this thread is only waiting for another.
inline void spin_hint() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

} // namespace troupe::drivers
