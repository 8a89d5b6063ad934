#include <algorithm>

#include "drivers/shm/heap.hpp"
#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the heap reuses what was freed, zeroed, and a peer's view stays inside it") {
  const auto heap = std::make_shared<drivers::shared_heap>();
  const auto page = static_cast<std::size_t>(::getpagesize());
  const auto bytes_of = [](const std::shared_ptr<void>& memory, std::size_t size) {
    return std::span{static_cast<std::byte*>(memory.get()), size};
  };
  std::array pages{heap->allocate(1), heap->allocate(page), heap->allocate(page),
                   heap->allocate(9)};
  CHECK(drivers::heap_index{*heap}.offset_of(bytes_of(pages[1], page).subspan(5)) == page + 5);
  CHECK_FALSE(drivers::heap_index{*heap}.offset_of(bytes_of(pages[1], page + 1)));
  CHECK_FALSE(drivers::heap_index{*heap}.offset_of(pattern(8)));

  drivers::heap_view view{[&] { return drivers::descriptor::copy_of(heap->file().get()); }};
  bytes_of(pages[1], 1)[0] = std::byte{7};
  CHECK(*view.at(page, 1) == std::byte{7});
  CHECK(view.at(4 * page, 1) == nullptr);
  CHECK(view.at(1, ~std::uint64_t{0}) == nullptr);

  for (const std::size_t freed : {0U, 2U, 1U})
    pages.at(freed).reset();
  const auto merged = heap->allocate(3 * page);
  CHECK(drivers::heap_index{*heap}.offset_of(bytes_of(merged, 1)) == 0);
  CHECK(same(bytes_of(merged, 3 * page), bytes(3 * page)));
}

TEST_CASE("allocated memory can be sent and received into, and outlives its node") {
  shared_array<std::byte> kept;
  {
    const job ranks{2};
    for (const std::size_t size : {std::size_t{0}, medium, large}) {
      auto out = ranks.nodes[0].allocate(size);
      std::ranges::copy(pattern(size), out.begin());
      const request sent = ranks[0].send(1, 0, std::move(out));
      kept = ranks[1].recv(0, 0, ranks.nodes[1].allocate(size)).take();
      CHECK(same(kept, pattern(size)));
    }
  }
  CHECK(same(kept, pattern(large)));
}

TEST_CASE("an allocation beyond the machine is refused by size") {
  const node self;
  for (const std::size_t count : {std::size_t{1} << 50, ~std::size_t{0}}) {
    const error refusal = thrown_by([&] { self.allocate<double>(count); });
    CHECK(refusal.code() == errc::out_of_memory);
    CHECK_HAS(refusal.what(), std::to_string(count));
  }
}

} // namespace
} // namespace troupe::test
