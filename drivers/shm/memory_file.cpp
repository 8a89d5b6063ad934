#include "drivers/shm/memory_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <stdexcept>

#include "drivers/limits.hpp"

namespace troupe::drivers {

mapping::mapping(const descriptor& file, std::uint64_t offset, std::size_t bytes, int protection) {
  void* const memory =
      ::mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), static_cast<off_t>(offset));
  checked(memory == MAP_FAILED ? -1 : 0, "cannot map shared memory");
  memory_ = {static_cast<std::byte*>(memory), unmap{bytes}};
}

descriptor create_memory_file(const char* label, std::size_t bytes) {
  constexpr const char* failure = "cannot create shared memory";
  require_file_size(bytes, failure);
  descriptor file{checked(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING), failure)};
  checked(::ftruncate(file.get(), static_cast<off_t>(bytes)), failure);
  checked(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL), failure);
  return file;
}

void take_pages(std::span<std::byte> memory) noexcept {
  const std::size_t lead =
      reinterpret_cast<std::uintptr_t>(memory.data()) % static_cast<std::size_t>(::getpagesize());
  ::madvise(memory.data() - lead, lead + memory.size(), MADV_POPULATE_WRITE);
}

std::size_t sealed_size(const descriptor& file) {
  constexpr const char* failure = "cannot inspect the peer's shared memory";
  if ((checked(::fcntl(file.get(), F_GET_SEALS), failure) & F_SEAL_SHRINK) == 0)
    throw std::runtime_error{"the peer's shared memory is not sealed"};
  struct stat facts {};
  checked(::fstat(file.get(), &facts), failure);
  return static_cast<std::size_t>(facts.st_size);
}

} // namespace troupe::drivers
