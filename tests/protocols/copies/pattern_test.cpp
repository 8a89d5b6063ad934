#include <random>
#include <set>

#include "protocols/copies/footprint.hpp"
#include "tests/support/arrays.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

constexpr std::uint64_t odd_element = 3;

copies::pattern pattern_of(const arrangement& given) {
  copies::pattern made{odd_element, given.first * odd_element};
  for (const auto [count, stride] : given.dimensions)
    made.dimensions.push_back({count, stride * odd_element});
  if (given.indices) {
    made.indices = std::make_shared<const std::vector<std::uint64_t>>(*given.indices);
    made.dimensions[0].count = given.indices->size();
  }
  return made;
}

std::vector<std::uint64_t> bytes_in(const arrangement& given) {
  std::vector<std::uint64_t> all;
  for (const std::uint64_t offset : given.offsets())
    for (std::uint64_t byte = 0; byte < odd_element; ++byte)
      all.push_back(offset * odd_element + byte);
  return all;
}

TEST_CASE("boxes cover a stream in order, wherever it is cut") {
  std::mt19937 random{1};
  for (int round = 0; round < 500; ++round) {
    const auto counts = random_counts(random, 200);
    const arrangement from{counts, random};
    const arrangement to{counts, random};
    const std::array ends{pattern_of(from), pattern_of(to)};
    const copies::traversal way{ends[0], ends[1]};
    std::vector<std::uint64_t> read;
    std::vector<std::uint64_t> written;
    for (const std::uint64_t total = ends[0].bytes(); read.size() < total;) {
      const copies::box part =
          way.box_at(read.size(), std::min(total, read.size() + 1 + random() % 300));
      part.for_each_run([&](std::uint64_t in, std::uint64_t out) {
        std::ranges::copy(counting(part.run, in), std::back_inserter(read));
        std::ranges::copy(counting(part.run, out), std::back_inserter(written));
      });
    }
    REQUIRE(read == bytes_in(from));
    REQUIRE(written == bytes_in(to));
    REQUIRE(ends[0].reach() == std::ranges::max(read) + 1);
  }
}

TEST_CASE("fragments are counted after contiguous dimensions have merged") {
  using counts = copies::fragment_counts;
  CHECK(fragments_of(copies::pattern{8, 0, {{4, 48}, {6, 8}}}) == counts{24, 1, 1, 1});
  CHECK(fragments_of(copies::pattern{8, 0, {{5, 9000}, {3, 2000}, {4, 100}, {6, 8}}}) ==
        counts{360, 60, 15, 5});
  CHECK(fragments_of(copies::pattern{8, 0, {{0, 8}}}) == counts{0, 0, 0, 0});
}

TEST_CASE("a footprint meets just the patterns with which it shares a byte") {
  std::mt19937 random{2};
  int met = 0;
  for (int round = 0; round < 3000; ++round) {
    const arrangement written{random_counts(random, 12), random};
    const arrangement other{random_counts(random, 3), random};
    const auto shift = static_cast<std::int64_t>(random() % 120) - 20;
    const auto covered = bytes_in(written);
    const bool expected = std::ranges::any_of(bytes_in(other), [&](std::uint64_t byte) {
      return std::ranges::count(covered, byte + static_cast<std::uint64_t>(shift)) != 0;
    });
    const copies::footprint print{pattern_of(written)};
    REQUIRE(print.is_nested());
    REQUIRE(print.meets(pattern_of(other), shift) == expected);
    met += expected ? 1 : 0;
  }
  CHECK(met > 500);
  CHECK(met < 2500);
}

} // namespace
} // namespace troupe::test
