#pragma once

namespace troupe::drivers {

/// Starts to take the cache line of `memory` from whichever core has it.
template <class T>
void prefetch_to_write(const T& memory) noexcept {
#ifdef __x86_64__
  // Without -mprfchw, the builtin would only fetch it to be read.
  asm volatile("prefetchw %0" : : "m"(memory));
#else
  __builtin_prefetch(&memory, 1);
#endif
}

} // namespace troupe::drivers
