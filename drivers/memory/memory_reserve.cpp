#include "drivers/memory/memory_reserve.hpp"

#include <sys/mman.h>

#include <array>
#include <mutex>

namespace troupe::drivers::memory_reserve {
namespace {

/// The parts are never touched, so they take addresses but no memory.
constexpr std::size_t part_bytes = 2 << 20;

// These are global, since all nodes of a process share its address space.
std::array<void*, part_count> parts;
std::mutex changing_parts;

} // namespace

bool spend() noexcept {
  const std::lock_guard lock{changing_parts};
  if (mapped_parts == 0)
    return false;
  ::munmap(parts[--mapped_parts], part_bytes);
  return true;
}

bool refill() noexcept {
  const std::lock_guard lock{changing_parts};
  while (mapped_parts < parts.size()) {
    void* const part = ::mmap(nullptr, part_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (part == MAP_FAILED)
      break;
    parts[mapped_parts++] = part;
  }
  return mapped_parts > parts.size() / 2;
}

} // namespace troupe::drivers::memory_reserve
