#include "drivers/nic/registration_cache.hpp"
#include "drivers/registry.hpp"
#include "drivers/shm/memory_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/pages.hpp"
#include "tests/support/test_nic.hpp"

namespace troupe::test {
namespace {

using drivers::memory_use;
using drivers::registration_cache;

constexpr std::size_t size = 1 << 20;

struct cached_nic {
  /// Whether `memory` has to be registered anew.
  bool misses(std::span<std::byte> memory, memory_use use = memory_use::exposed) {
    const std::size_t before = wire.enrolments;
    REQUIRE(cache.acquire(memory, use) != nullptr);
    return wire.enrolments != before;
  }

  test_wire wire;
  test_nic endpoint{wire};
  pages buffer{size};
  std::shared_ptr<drivers::mapping_watch> watch =
      drivers::resources{protocols::settings{}, {}}.mappings();
  registration_cache cache{endpoint, watch, 3 * size};
};

#define NEEDS_WATCH() SKIP_UNLESS(watch != nullptr, "this host allows no userfaultfd")

TEST_CASE_FIXTURE(cached_nic, "a registration serves its parts and lesser uses, and nothing else") {
  NEEDS_WATCH();
  CHECK(misses(buffer.memory().subspan(100, 50'000)));
  CHECK_FALSE(misses(buffer.memory().subspan(200, 40'000)));
  CHECK_FALSE(misses(buffer.memory().subspan(100, 50'000), memory_use::source));
  CHECK(misses(buffer.memory().subspan(100, 50'000), memory_use::admitted));
  CHECK(misses(buffer.memory().subspan(100, 50'001)));
}

TEST_CASE_FIXTURE(cached_nic, "a registration is not served once any of its pages has changed") {
  NEEDS_WATCH();
  std::byte* const middle = &buffer.memory()[size / 2];
  const auto remap = [&](int flags) {
    REQUIRE(::mmap(middle, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
                   0) == middle);
  };
  const pages elsewhere{4096};
  const std::vector<std::function<void()>> changes{
      [&] { remap(MAP_FIXED); }, [&] { ::munmap(middle, 4096), remap(MAP_FIXED_NOREPLACE); },
      [&] { ::madvise(middle, 4096, MADV_DONTNEED); },
      [&] {
        ::mremap(middle, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere.memory().data());
        remap(MAP_FIXED_NOREPLACE);
      },
      [&] {
        for (std::size_t i = 0; i < 3 * drivers::mapping_watch::remembered; ++i)
          ::madvise(middle, 4096, MADV_DONTNEED);
      }};
  CHECK(misses(buffer.memory()));
  for (const auto& change : changes) {
    CHECK_FALSE(misses(buffer.memory()));
    change();
    buffer.fill(2);
    CHECK(misses(buffer.memory()));
    CHECK(wire.regions == 1);
  }
}

TEST_CASE_FIXTURE(cached_nic, "evicting a registration leaves those that overlap it watched") {
  NEEDS_WATCH();
  const pages other{2 * size};
  misses(buffer.memory());
  misses(buffer.memory().subspan(8192, 8192), memory_use::sink);
  misses(other.memory());
  CHECK(wire.regions == 2);
  CHECK_FALSE(misses(buffer.memory().subspan(8192, 8192), memory_use::sink));
  ::madvise(&buffer.memory()[8192], 4096, MADV_DONTNEED);
  buffer.fill(2);
  CHECK(misses(buffer.memory().subspan(8192, 8192), memory_use::sink));
}

TEST_CASE_FIXTURE(cached_nic, "the cache is bounded, and makes room when the NIC refuses") {
  NEEDS_WATCH();
  for (std::size_t at = 0; at < registration_cache::max_entries + 50; ++at)
    misses(buffer.memory().subspan(at, 1));
  CHECK(wire.regions == registration_cache::max_entries);
  const pages huge{4 * size};
  CHECK(misses(huge.memory()));
  CHECK(misses(huge.memory()));
  wire.most_source_bytes = 0;
  CHECK(cache.acquire(buffer.memory(), memory_use::source) == nullptr);
  CHECK(wire.regions == 0);
}

TEST_CASE_FIXTURE(cached_nic, "nothing is kept of a file's pages, or without a watch") {
  const drivers::mapping shared{drivers::create_memory_file("test", size), 0, size,
                                PROT_READ | PROT_WRITE};
  std::ranges::fill(shared.bytes(), std::byte{1});
  CHECK(misses(shared.bytes()));
  CHECK(misses(shared.bytes()));
  registration_cache blind{endpoint, nullptr, 3 * size};
  CHECK(blind.acquire(buffer.memory(), memory_use::exposed) != nullptr);
  CHECK(wire.regions == 0);
}

TEST_CASE("a node's own memory is registered once while it is allocated, even without a watch") {
  constexpr std::size_t size = 1 << 20;
  test_wire wire;
  test_nic endpoint{wire};
  const auto heap = std::make_shared<drivers::shared_heap>();
  registration_cache cache{endpoint, nullptr, 3 * size, nullptr, heap};
  for (std::size_t round = 1; round <= 3; ++round) {
    const auto block = heap->allocate(size);
    const std::span all{static_cast<std::byte*>(block.get()), size};
    for (const std::span<std::byte> part : {all, all, all.subspan(9, 1000)})
      CHECK(cache.acquire(part, drivers::memory_use::source) != nullptr);
    CHECK(wire.enrolments == round);
  }
  cache.sweep();
  CHECK(wire.regions == 0);
}

} // namespace
} // namespace troupe::test
