// Exclusive scans, displaced blocks, and the operators for more than real numbers.

#include <cmath>
#include <complex>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

/// Checks an allreduce in which each rank has one of `operands`.
template <class T, class Operator>
void check_allreduce_of(const members& ranks, const std::vector<T>& operands, const Operator& how,
                        const T& expected) {
  const auto start = [&](const group& each) {
    return each.allreduce(std::vector<T>{operands.at(static_cast<std::size_t>(each.rank()))}, how);
  };
  for (const std::vector<T>& result : take_all(on_all(ranks, start)))
    CHECK(result.front() == expected);
}

void check_all_refuse(const members& ranks, const std::function<request(const group&)>& start,
                      const std::string& reason) {
  for (request& each : on_all(ranks, start))
    check_error(failure_of(each), errc::invalid_argument, reason);
  check_usable(ranks);
}

TEST_CASE("exscan reduces the ranks before each in their order, and leaves rank 0's buffer alone") {
  for (const int size : {1, 2, 3, 6, 9}) {
    with_and_without_driver(size, [](const members& ranks) {
      for (const std::size_t count : {1U, 9000U}) {
        const auto operand = [&](const group& each) {
          const auto rank = static_cast<std::uint64_t>(each.rank());
          return words(count, (rank + 2) << 32 | (rank + 5));
        };
        const auto sums = take_all(on_all(ranks, [&](const group& each) {
          return each.exscan(operand(each), words(count, 77), sum);
        }));
        const auto composed = take_all(
            on_all(ranks, [&](const group& each) { return each.exscan(operand(each), compose); }));
        CHECK(sums[0] == words(count, 77));
        CHECK(composed[0] == operand(ranks[0]));
        std::uint64_t total = operand(ranks[0])[0];
        std::uint64_t chain = total;
        for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
          CHECK(sums[rank] == words(count, total));
          CHECK(composed[rank] == words(count, chain));
          total += operand(ranks[rank])[0];
          chain = compose(chain, operand(ranks[rank])[0]);
        }
      }
    });
  }
}

TEST_CASE("displaced blocks lie where their starts say, and the gaps keep what they held") {
  with_and_without_driver(3, [](const members& ranks) {
    using numbers = std::vector<int>;
    const counts placed = counts::displaced({2, 0, 1}, {3, 99, 1});
    const std::vector<numbers> own{{1, 2}, {}, {3}};
    const numbers whole{-1, 3, -1, 1, 2, -1};
    const auto own_of = [&](const group& each) {
      return own[static_cast<std::size_t>(each.rank())];
    };
    CHECK(take_all(on_all(ranks, [&](const group& each) {
            return each.allgatherv(own_of(each), numbers(6, -1), placed);
          })) == std::vector(3, whole));
    CHECK(take_all(on_all(ranks, [&](const group& each) {
            return each.scatterv(1, numbers{whole}, placed, numbers(own_of(each).size()));
          })) == own);

    const auto gather_into = [&](const counts& sizes) {
      return [&, sizes](const group& each) {
        return each.allgatherv(own_of(each), numbers(6), sizes);
      };
    };
    check_all_refuse(ranks, gather_into(counts::displaced({2, 0, 1}, {5, 0, 0})),
                     "the block of rank 0 has 2 elements from 5 on, but its buffer has 6");
    check_all_refuse(ranks, gather_into(counts::displaced({2, 0, 1}, {0, 0, -1})), "from -1 on");
    check_all_refuse(ranks, gather_into(counts::displaced({2, 0, 1}, {0, 2})),
                     "3 counts, but 2 starts");
  });
}

TEST_CASE("located, logical and complex operands have their own operators") {
  with_and_without_driver(3, [](const members& ranks) {
    using found = located<double>;
    check_allreduce_of<found>(ranks, {{2, 9}, {5, 1}, {2, 4}}, minloc, {2, 4});
    check_allreduce_of<found>(ranks, {{5, 3}, {2, 0}, {5, 8}}, maxloc, {5, 3});
    CHECK(minloc.function(found{1, 0}, found{std::nan(""), 1}).index == 1);
    CHECK(maxloc.function(found{std::nan(""), 1}, found{1, 0}).index == 1);

    check_allreduce_of(ranks, {1, 2, 4}, logical_and, 1);
    check_allreduce_of(ranks, {1, 0, 4}, logical_and, 0);
    check_allreduce_of(ranks, {0, 0, 4}, logical_or, 1);
    check_allreduce_of(ranks, {0, 2, 4}, logical_xor, 0);

    const std::vector<std::complex<double>> points{{1, 2}, {0, 1}, {3, 0}};
    check_allreduce_of(ranks, points, sum, {4, 3});
    check_allreduce_of(ranks, points, product, {-6, 3});
    check_all_refuse(
        ranks, [&](const group& each) { return each.allreduce(std::vector{points}, max); },
        "only a sum and a product");
  });
}

TEST_CASE("a byte_operator reduces bytes as the type that it names, or by its function") {
  with_and_without_driver(3, [](const members& ranks) {
    const auto check_total = [&](const byte_operator& how, std::int16_t expected) {
      std::vector<std::int16_t> cells{-300, 200, 200};
      finish_all(on_all(ranks, [&](const group& each) {
        const auto cell = std::span{cells}.subspan(static_cast<std::size_t>(each.rank()), 1);
        return each.allreduce(std::as_writable_bytes(cell), how);
      }));
      CHECK(cells == std::vector(3, expected));
    };
    const element_type shorts{element_type::family::signed_integer, 2};
    const auto keep_left = [](std::byte* out, const std::byte* left, const std::byte*,
                              std::size_t size) { std::memmove(out, left, size); };
    check_total({shorts, sum}, 100);
    check_total({.type = shorts, .function = keep_left, .commutes = false}, -300);

    const byte_operator unknown{{.size = 3}, sum};
    bytes three(3);
    CHECK(thrown_by([&] { unknown(three.data(), three.data(), three.data(), 3); }).code() ==
          errc::invalid_argument);
    check_all_refuse(
        ranks, [&](const group& each) { return each.allreduce(bytes(3), unknown); }, "allreduce");
  });
}

TEST_CASE("a named or one-off group matches the group that it came from, and errors use the name") {
  with_and_without_driver(2, [](const members& ranks) {
    const members solver{ranks[0].scope("cg").one_off().named("the solver"), ranks[1].scope("cg")};
    check_usable(solver);
    check_transfer(solver[0], solver[1], 8);
    CHECK_HAS(failure_of(solver[0].send(2, 0, bytes{})).what(), "the solver");
  });
}

} // namespace
} // namespace troupe::test
