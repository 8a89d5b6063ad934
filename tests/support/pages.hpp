#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "tests/support/pattern.hpp"

namespace troupe::test {

/// Private memory of its own mapping, filled with a pattern.
class pages {
public:
  explicit pages(std::size_t size) : size_{size} { map(0, 1); }
  pages(const pages&) = delete;
  pages& operator=(const pages&) = delete;
  ~pages() { ::munmap(start_, size_); }

  std::span<std::byte> memory() const noexcept { return {static_cast<std::byte*>(start_), size_}; }

  /// Puts other pages at the same address, in one step so that no other thread can take it.
  void replace(std::uint64_t seed) { map(MAP_FIXED, seed); }

  void fill(std::uint64_t seed) const { std::ranges::copy(pattern(size_, seed), memory().begin()); }

private:
  void map(int flags, std::uint64_t seed) {
    start_ =
        ::mmap(start_, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    fill(seed);
  }

  void* start_ = nullptr;
  std::size_t size_;
};

} // namespace troupe::test
