// Atomic operations on numbers of any type.

#include <cstddef>

#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

struct mixed_numbers {
  std::int8_t tiny;
  std::uint8_t neighbour;
  std::uint16_t flags;
  float level;
  double total;

  bool operator==(const mixed_numbers&) const = default;
};

template <class T>
T previous_value(typed_atomic_request<T> pending) {
  REQUIRE(pending.wait_for(patience));
  return pending.take();
}

void check_typed_atomics(const group& from, const group& owner, std::span<mixed_numbers> memory) {
  constexpr std::size_t flags = offsetof(mixed_numbers, flags);
  constexpr std::size_t level = offsetof(mixed_numbers, level);
  constexpr std::size_t total = offsetof(mixed_numbers, total);
  memory[0] = {-1, 9, 0xff00, 1.5F, 0.25};
  const region exposed = owner.expose(memory);
  const region_key key = exposed.key();
  CHECK(previous_value(from.fetch_and_op<std::int8_t>(key, 0, 3, sum)) == -1);
  CHECK(previous_value(from.fetch_and_op<std::int8_t>(key, 0, -5, min)) == 2);
  CHECK(previous_value(from.fetch_and_op<std::uint16_t>(key, flags, 0x0ff0, bit_xor)) == 0xff00);
  CHECK(previous_value(from.exchange<float>(key, level, 2)) == 1.5F);
  CHECK(previous_value(from.compare_swap<float>(key, level, 0, 7)) == 2);
  CHECK(previous_value(from.compare_swap<float>(key, level, 2, -3)) == 2);
  CHECK(previous_value(from.fetch_and_op<double>(key, total, 10, product)) == 0.25);

  CHECK(failure_of(from.fetch_and_op<float>(key, level, 1, bit_or)).code() ==
        errc::invalid_argument);
  CHECK(failure_of(from.exchange<std::uint32_t>(key, 2, 0)).code() == errc::misaligned);
  CHECK(failure_of(from.exchange<std::uint8_t>(key, memory.size_bytes(), 0)).code() ==
        errc::out_of_bounds);
  CHECK(memory[0] == mixed_numbers{-5, 9, 0xf0f0, -3, 2.5});
}

TEST_CASE("on every driver a typed atomic changes its own number, and gives what that held") {
  in_every_job([](const job& ranks, int last) {
    shared_array<mixed_numbers> allocated = ranks.nodes.back().allocate<mixed_numbers>(1);
    check_typed_atomics(ranks[0], ranks[last], allocated);
    std::vector<mixed_numbers> plain(1);
    check_typed_atomics(ranks[0], ranks[last], plain);
  });
}

} // namespace
} // namespace troupe::test
