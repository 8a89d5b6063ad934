#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <random>

#include <troupe/type_map.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

/// A type map, and the offset of each of its bytes by plain nested loops.
struct modelled_map {
  type_map map;
  std::vector<std::int64_t> offsets;
};

modelled_map random_type_map(std::mt19937& random, int depth) {
  const auto between = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution{least, most}(random);
  };
  std::vector<std::int64_t> offsets;
  if (depth == 0) {
    offsets.resize(std::size_t{1} << between(0, 4));
    std::iota(offsets.begin(), offsets.end(), 0);
    return {type_map{offsets.size()}, offsets};
  }
  std::vector<type_map::part> parts(static_cast<std::size_t>(between(1, 3)));
  for (type_map::part& each : parts) {
    const modelled_map inner = random_type_map(random, static_cast<int>(between(0, depth - 1)));
    // Multiples of four often make blocks adjoin, so that they are merged.
    each = {4 * between(-6, 6), inner.map, static_cast<std::uint64_t>(between(0, 3)),
            4 * between(-4, 4)};
    for (std::int64_t turn = 0; std::cmp_less(turn, each.count); ++turn)
      for (const std::int64_t offset : inner.offsets)
        offsets.push_back(each.offset + turn * each.stride + offset);
  }
  return {type_map{parts}, offsets};
}

std::vector<std::int64_t> visited_offsets(const type_map& map, std::size_t first,
                                          std::size_t count) {
  std::vector<std::int64_t> offsets;
  map.for_each_block(first, count, [&](std::int64_t offset, std::uint64_t size) {
    for (; size != 0; --size)
      offsets.push_back(offset++);
  });
  return offsets;
}

TEST_CASE("any stretch of a nested type map has the bytes that plain loops find") {
  const bytes memory = pattern(1024, 1);
  const std::byte* const middle = &memory[512];
  for (unsigned seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const auto [map, offsets] = random_type_map(random, 3);
    REQUIRE(map.size() == offsets.size());
    REQUIRE(visited_offsets(type_map::decode(map.encode()), 0, offsets.size()) == offsets);
    if (offsets.empty())
      continue;
    CHECK(map.lower() == std::ranges::min(offsets));
    CHECK(map.upper() == std::ranges::max(offsets) + 1);

    const std::size_t first = random() % offsets.size();
    const std::size_t count = 1 + random() % (offsets.size() - first);
    const auto stretch = std::span{offsets}.subspan(first, count);
    CHECK(std::ranges::equal(visited_offsets(map, first, count), stretch));
    const const_layout part = map.at(middle).part(first, count);
    REQUIRE(part.size() == count);
    bytes packed(count);
    part.gather(0, packed);
    CHECK(std::ranges::equal(packed, stretch, {}, {}, [&](std::int64_t at) { return middle[at]; }));
  }
}

TEST_CASE("a type map and a part of a layout write their own bytes, and no others") {
  std::array<int, 6> cells{};
  const std::array values{1, 2, 3};
  const type_map backwards = type_map{sizeof(int)}.repeated(3, -8);
  backwards.at(&cells[4]).scatter(0, std::as_bytes(std::span{values}));
  CHECK(cells == std::array{3, 0, 2, 0, 1, 0});
  const layout last_two = strided(cells, {{3, 2}}).part(sizeof(int), 2 * sizeof(int));
  last_two.scatter(0, std::as_bytes(std::span{values}.subspan(1)));
  CHECK(cells == std::array{3, 0, 2, 0, 3, 0});
}

TEST_CASE("a type map joins blocks that adjoin, and its description does not grow with its count") {
  const type_map word{8};
  CHECK(word.repeated(1000, 8).contiguous());
  CHECK(type_map{std::vector<type_map::part>{{16, word}, {24, word}}}.contiguous());
  CHECK_FALSE(type_map{std::vector<type_map::part>{{24, word}, {16, word}}}.contiguous());
  CHECK(word.repeated(1UL << 40, 16).encode().size() == word.repeated(2, 16).encode().size());
}

TEST_CASE("a type map refuses an overflow, too deep a nest, and a description that is cut short") {
  constexpr std::int64_t farthest = std::numeric_limits<std::int64_t>::max();
  CHECK(thrown_by([] { type_map{8}.repeated(1UL << 61, 8); }).code() == errc::invalid_argument);
  CHECK(thrown_by([] { type_map{8}.repeated(2, farthest); }).code() == errc::invalid_argument);

  type_map nest{1};
  const auto deepen = [&] {
    nest = type_map{std::vector<type_map::part>{{0, nest}, {-9, type_map{2}}}};
  };
  for (int depth = 0; depth < max_type_map_depth; ++depth)
    deepen();
  CHECK(thrown_by(deepen).code() == errc::limit_exceeded);

  for (bytes cut = type_map{4}.repeated(3, 8).encode(); !cut.empty();) {
    cut.pop_back();
    // The first two words alone describe one block.
    if (cut.size() != 16)
      CHECK(thrown_by([&] { type_map::decode(cut); }).code() == errc::undecodable);
  }
}

} // namespace
} // namespace troupe::test
