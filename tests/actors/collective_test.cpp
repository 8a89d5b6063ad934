#include <bit>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

/// Each rank gives `inputs[rank]`; returns what each gets.
template <class T>
std::vector<T> reduced(const job& ranks, std::vector<T> inputs, reduction how) {
  std::vector<request> pending;
  pending.reserve(inputs.size());
  for (int rank = 0; T & each : inputs)
    pending.push_back(ranks[rank++].allreduce(std::span{&each, 1}, how));
  wait_all(pending);
  return inputs;
}

TEST_CASE("a barrier holds every rank until the last has entered") {
  const job ranks{3};
  std::array early{ranks[0].barrier(), ranks[1].barrier()};
  CHECK_FALSE(early[0].cancel());
  for (request& each : early)
    CHECK_FALSE(each.wait_for(5ms));
  finish(ranks[2].barrier());
  wait_all(early);
}

TEST_CASE("allreduce applies each reduction to each kind of number") {
  const job ranks{3};
  CHECK(reduced<int>(ranks, {1, -2, 7}, sum) == std::vector{6, 6, 6});
  CHECK(reduced<float>(ranks, {1.5, -2, 4}, product) == std::vector<float>(3, -12));
  CHECK(reduced<std::int8_t>(ranks, {3, -100, 0}, min) == std::vector<std::int8_t>(3, -100));
  CHECK(reduced<std::uint64_t>(ranks, {1, ~0ULL, 5}, max) == std::vector<std::uint64_t>(3, ~0ULL));
  CHECK(reduced<std::uint16_t>(ranks, {65535, 2, 0}, sum) == std::vector<std::uint16_t>(3, 1));
  const auto rounded = reduced<double>(ranks, {1e16, 1, -1e16}, sum);
  CHECK(rounded == std::vector(3, rounded[0]));
}

TEST_CASE("many collectives may be in flight, small and large") {
  for (const int size : {1, 2, 5}) {
    const job ranks{size};
    const std::vector<int> ones(100'000, 1);
    std::vector<owning_request<std::vector<int>>> sums;
    for (int rank = 0; rank < size; ++rank) {
      sums.push_back(ranks[rank].allreduce(ones, std::vector<int>(ones.size()), sum));
      ranks[rank].barrier().detach();
      sums.push_back(ranks[rank].allreduce(std::vector{1, 1}, sum));
    }
    for (auto& each : sums) {
      const std::vector<int> result = each.take();
      CHECK(result == std::vector(result.size(), size));
    }
  }
}

TEST_CASE("ranks that disagree on a size all fail, and the next collective works") {
  const job ranks{4};
  std::vector<request> pending(4);
  for (int rank = 0; request & each : pending) {
    each = ranks[rank].allreduce(std::vector<int>(rank == 2 ? 50'000 : 100'000), sum);
    ++rank;
  }
  for (request& each : pending)
    CHECK(failure_of(each).code() == errc::mismatch);
  CHECK_HAS(pending[3].failure()->what(), "rank 2 gave 200000 bytes, where this rank gave 400000");
  CHECK(reduced<int>(ranks, {1, 2, 3, 4}, sum) == std::vector(4, 10));
}

TEST_CASE("a collective that times out fails on the ranks that come late too") {
  const job ranks{3};
  const auto start = [&](int rank, deadline limit) {
    return ranks[rank].allreduce(std::vector<int>(100'000), sum, {limit});
  };
  CHECK(failure_of(start(0, 2ms)).code() == errc::timed_out);
  request second = start(1, {});
  CHECK_HAS(failure_of(start(2, {})).what(), "failed at rank 0: timed out");
  CHECK(failure_of(second).peer() == 0);
  CHECK(reduced<int>(ranks, {1, 2, 3}, sum) == std::vector(3, 6));
}

TEST_CASE("a collective with a bad argument fails on every rank, and keeps its turn") {
  const job ranks{2};
  std::vector<int> values(3);
  request waiting = ranks[1].allreduce(std::vector{1}, sum);
  CHECK(failure_of(ranks[0].allreduce(values, std::vector{1}, sum)).code() ==
        errc::invalid_argument);
  CHECK_HAS(failure_of(waiting).what(), "failed at rank 0: invalid argument");
  CHECK(reduced<int>(ranks, {100, 200}, sum) == std::vector(2, 300));
}

TEST_CASE("allreduce refuses buffers that do not go together") {
  const job ranks{1};
  std::vector<int> values(10);
  const std::span all{values};
  CHECK_HAS(failure_of(ranks[0].allreduce(all.first(2), all.last(3), sum)).what(),
            "the input has 8 bytes, but the output has 12");
  CHECK_HAS(failure_of(ranks[0].allreduce(all.first(6), all.last(6), sum)).what(), "overlap");
}

} // namespace
} // namespace troupe::test
