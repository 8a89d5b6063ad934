#include <algorithm>
#include <numeric>
#include <random>

#include <troupe/layout.hpp>

#include "protocols/copy.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

/// The indices that `dimensions` select, by plain nested loops.
std::vector<std::uint64_t> indices_of(const std::vector<dimension>& dimensions) {
  std::vector<std::uint64_t> indices{0};
  for (const auto [count, stride] : dimensions) {
    std::vector<std::uint64_t> finer;
    for (const std::uint64_t outer : indices)
      for (std::uint64_t i = 0; i < count; ++i)
        finer.push_back(outer + i * stride);
    indices = finer;
  }
  return indices;
}

template <class T>
void check_strided(std::mt19937& random) {
  std::vector<dimension> dimensions(1 + random() % 4);
  std::uint64_t extent = 1;
  for (dimension& each : dimensions) {
    each = {1 + random() % 5, extent + random() % 3};
    extent = each.count * each.stride;
  }
  std::ranges::reverse(dimensions);
  const bytes source = pattern(extent * sizeof(T), extent);
  const std::span elements{reinterpret_cast<const T*>(source.data()), extent};
  std::vector<T> target(extent);
  std::vector<T> expected(extent);
  std::vector<T> selected;
  for (const std::uint64_t index : indices_of(dimensions))
    selected.push_back(expected[index] = elements[index]);

  const const_layout from = strided(elements, dimensions);
  const layout to = strided(target, dimensions);
  bytes packed(from.size());
  for (std::size_t at = 0, step = 0; at < packed.size(); at += step) {
    step = std::min<std::size_t>(1 + random() % 50, packed.size() - at);
    from.gather(at, std::span{packed}.subspan(at, step));
    to.scatter(at, std::span{packed}.subspan(at, step));
  }
  CHECK(same(packed, std::as_bytes(std::span{selected})));
  CHECK(target == expected);
}

TEST_CASE("a strided layout visits what nested loops do, wherever it is cut") {
  std::mt19937 random{1};
  for (int round = 0; round < 300; ++round) {
    check_strided<std::uint8_t>(random);
    check_strided<std::uint32_t>(random);
    check_strided<std::uint64_t>(random);
    check_strided<std::array<char, 3>>(random);
  }
}

TEST_CASE("a column of a grid whose side is a power of two has its elements, and no others") {
  constexpr std::size_t count = 37;
  for (const std::size_t block : {1U, 2U, 4U, 8U, 16U, 24U}) {
    for (const std::size_t stride : {512U, 1536U, 2048U, 8192U}) {
      const bytes source = pattern(count * stride, stride);
      bytes target(source.size());
      bytes expected(source.size());
      bytes column;
      for (std::size_t at = 0; at < source.size(); at += stride)
        for (std::size_t i = at; i < at + block; ++i)
          column.push_back(expected[i] = source[i]);
      bytes packed(column.size());
      strided(source, {{count, stride}, {block, 1}}).gather(0, packed);
      strided(target, {{count, stride}, {block, 1}}).scatter(0, packed);
      CHECK(same(packed, column));
      CHECK(same(target, expected));
    }
  }
}

TEST_CASE("a strided layout outside its range or its limits is refused") {
  std::vector<int> values(10);
  CHECK(strided(values, {{4, 3}}).size() == 4 * sizeof(int));
  CHECK(strided(values, {{0, 1000}}).size() == 0);
  CHECK_HAS(thrown_by([&] { strided(values, {{6, 2}}); }).what(), "element 10");
  CHECK(thrown_by([&] { strided(values, {{3, 1ULL << 63}}); }).code() == errc::invalid_argument);
  CHECK(thrown_by([&] {
          strided(values, std::vector<dimension>(17, {1, 1}));
        }).code() == errc::limit_exceeded);
}

TEST_CASE("a layout with no gaps is contiguous") {
  std::vector<int> values(24);
  CHECK(strided(values, {{2, 12}, {3, 4}, {4, 1}}).contiguous());
  CHECK(blocks(std::span{values}.first(5), std::span<int>{}, std::span{values}.subspan(5))
            .contiguous());
  CHECK_FALSE(strided(values, {{2, 12}, {4, 1}}).contiguous());
}

TEST_CASE("a traversal gives its blocks in the order visited") {
  std::string first = "ab";
  char second = 'c';
  std::string third = "d-e";
  const layout all = traversed([&](auto visit) {
    visit(strided(third, {{2, 2}}));
    visit(value(second));
    visit(first);
  });
  std::string packed(all.size(), ' ');
  all.gather(0, std::as_writable_bytes(std::span{packed}));
  CHECK(packed == "decab");
}

TEST_CASE("an uncached copy is exact at every alignment") {
  const bytes source = pattern(40'000);
  for (const const_layout& from :
       std::vector<const_layout>{source, strided(source, {{2000, 20}, {9, 1}})}) {
    for (std::size_t shift = 0; shift < 70; shift += 3) {
      for (const std::size_t size : {0U, 1U, 63U, 64U, 200U, 17'000U}) {
        bytes expected(size + 140);
        bytes copied(size + 140);
        from.gather(5, std::span{expected}.subspan(shift, size));
        protocols::gather_uncached(detail::placement_of(from), 5,
                                   std::span{copied}.subspan(shift, size));
        REQUIRE(same(copied, expected));
      }
    }
  }
}

} // namespace
} // namespace troupe::test
