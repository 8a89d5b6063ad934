// Shared memory without a name, which the kernel frees with its last user.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// Owns a shared mapping of a file.
class mapping {
public:
  mapping() noexcept = default;
  mapping(const descriptor& file, std::uint64_t offset, std::size_t bytes, int protection);

  std::span<std::byte> bytes() const noexcept {
    return {memory_.get(), memory_.get_deleter().bytes};
  }

private:
  struct unmap {
    std::size_t bytes;

    void operator()(std::byte* memory) const noexcept { ::munmap(memory, bytes); }
  };

  std::unique_ptr<std::byte, unmap> memory_{nullptr, unmap{0}};
};

/// Creates a file of zeros that can never shrink, so that its mappings never raise SIGBUS.
descriptor create_memory_file(const char* label, std::size_t bytes);

/// Takes the pages of mapped `memory` now, which costs less than a fault for each. It is a hint.
void take_pages(std::span<std::byte> memory) noexcept;

/// The size of a peer's memory file. Throws if the peer could shrink it.
std::size_t sealed_size(const descriptor& file);

} // namespace troupe::drivers
