// Collectives whose blocks each have a size of their own.

#include <numeric>
#include <random>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

/// One call, in which each rank gives each other `sizes[from][to]` bytes.
class counted_trial {
public:
  using size_table = std::vector<std::vector<std::size_t>>;

  counted_trial(collective_kind kind, int root, size_table sizes)
      : kind_{kind}, root_{static_cast<std::size_t>(root)}, sizes_{std::move(sizes)},
        inputs_(sizes_.size()), outputs_(sizes_.size()) {}

  request start(const group& ranks) {
    using enum collective_kind;
    const auto me = static_cast<std::size_t>(ranks.rank());
    std::vector<std::size_t> given;
    std::vector<std::size_t> taken;
    for (std::size_t other = 0; other < sizes_.size(); ++other) {
      given.push_back(block(me, other).size());
      taken.push_back(block(other, me).size());
      if (deals() || other == root_)
        std::ranges::copy(block(me, other), std::back_inserter(inputs_[me]));
    }
    outputs_[me].resize(std::reduce(taken.begin(), taken.end()));
    if (kind_ == scatterv)
      return ranks.scatterv(static_cast<int>(root_), inputs_[me], given, outputs_[me]);
    if (kind_ == gatherv)
      return ranks.gatherv(static_cast<int>(root_), inputs_[me], outputs_[me], taken);
    if (kind_ == allgatherv)
      return ranks.allgatherv(inputs_[me], outputs_[me], taken);
    return ranks.alltoallv(inputs_[me], given, outputs_[me], taken);
  }

  void check() const {
    for (std::size_t to = 0; to < sizes_.size(); ++to) {
      bytes expected;
      for (std::size_t from = 0; from < sizes_.size(); ++from)
        std::ranges::copy(block(from, to), std::back_inserter(expected));
      INFO(std::string{to_string(kind_)}, " at rank ", to);
      REQUIRE(same(outputs_[to], expected));
    }
  }

private:
  bool deals() const {
    return kind_ == collective_kind::scatterv || kind_ == collective_kind::alltoallv;
  }

  bytes block(std::size_t from, std::size_t to) const {
    if ((kind_ == collective_kind::scatterv && from != root_) ||
        (kind_ == collective_kind::gatherv && to != root_))
      return {};
    const std::size_t column = deals() ? to : 0;
    return pattern(sizes_[from][column], from * sizes_.size() + column);
  }

  collective_kind kind_;
  std::size_t root_;
  size_table sizes_;
  std::vector<bytes> inputs_;
  std::vector<bytes> outputs_;
};

constexpr std::array counted_kinds{collective_kind::scatterv, collective_kind::gatherv,
                                   collective_kind::allgatherv, collective_kind::alltoallv};

/// Each rank starts all of `calls` before the next rank starts any.
void run_together(const members& ranks, std::vector<counted_trial> calls) {
  std::vector<request> pending;
  for (const group& each : ranks)
    for (counted_trial& call : calls)
      pending.push_back(call.start(each));
  finish_all(std::move(pending));
  std::ranges::for_each(calls, &counted_trial::check);
}

TEST_CASE("blocks of random sizes arrive whole, with many such calls in flight") {
  std::mt19937 random{21};
  for (const std::size_t size : {2U, 3U, 7U}) {
    const job ranks{static_cast<int>(size)};
    std::vector<counted_trial> calls;
    for (std::size_t turn = 0; turn < 48; ++turn) {
      // Around the room in a cell, the shortest piece, and a chunk.
      const std::size_t most = std::array{3U, 12U, 40U, 5000U, 5000U, 40'000U}.at(turn / 4 % 6);
      counted_trial::size_table sizes(size, std::vector<std::size_t>(size));
      for (std::vector<std::size_t>& row : sizes)
        std::ranges::generate(row, [&] { return random() % 4 == 0 ? 0 : random() % most; });
      calls.emplace_back(counted_kinds.at(turn % 4), random() % size, std::move(sizes));
    }
    run_together(members_of(ranks), std::move(calls));
  }
}

TEST_CASE("blocks arrive whole if one rank gives more than the driver shm holds at once") {
  for (const std::size_t size : {2U, 3U}) {
    const job ranks{static_cast<int>(size)};
    counted_trial::size_table sizes(size, std::vector<std::size_t>(size, 5));
    std::vector<counted_trial> calls{{collective_kind::alltoallv, 0, sizes}};
    sizes[1][0] = (1 << 20) + 70'000;
    for (const collective_kind kind : counted_kinds)
      calls.emplace_back(kind, kind == collective_kind::scatterv ? 1 : 0, sizes);
    calls.push_back(calls.front());
    run_together(members_of(ranks), std::move(calls));
    check_usable(members_of(ranks));
  }
}

TEST_CASE("a rank with nothing to give may learn that the driver is left before it has written") {
  const job ranks{3};
  const members all = members_of(ranks);
  check_usable(all);
  counted_trial::size_table sizes(3, std::vector<std::size_t>(3));
  sizes[0][2] = (1 << 20) + 70'000;
  // One of these lengths leaves rank 1's next cell taken until rank 2 has read the broadcast.
  for (std::size_t length = 4096; length <= 256 << 10; length *= 2) {
    counted_trial call{collective_kind::alltoallv, 0, sizes};
    std::array data{bytes(length), pattern(length, 1), bytes(length)};
    std::vector<request> pending;
    for (std::size_t rank = 0; rank < 3; ++rank) {
      pending.emplace_back(all[rank].broadcast(1, data.at(rank)));
      pending.push_back(call.start(all[rank]));
      for (int poll = 0; poll < 100; ++poll)
        for (request& each : pending)
          std::ignore = each.test();
    }
    finish_all(std::move(pending));
    call.check();
  }
}

TEST_CASE("an alltoallv in place may take other sizes than it gives") {
  with_and_without_driver(3, [](const members& ranks) {
    // Each rank gives all to the next, and so takes all from the one before.
    constexpr std::size_t size = 100'000;
    std::array data{pattern(size, 0), pattern(size, 1), pattern(size, 2)};
    finish_all(on_all(ranks, [&](const group& each) -> request {
      const auto me = static_cast<std::size_t>(each.rank());
      std::array<std::size_t, 3> given{};
      std::array<std::size_t, 3> taken{};
      given.at((me + 1) % 3) = taken.at((me + 2) % 3) = size;
      return each.alltoallv(data.at(me), given, data.at(me), taken);
    }));
    for (std::size_t rank = 0; rank < 3; ++rank)
      CHECK(same(data.at(rank), pattern(size, (rank + 2) % 3)));
  });
}

TEST_CASE("a rank that takes another count than it is given names both, and the group goes on") {
  with_and_without_driver(3, [](const members& ranks) {
    const std::vector<int> in{1, 2, 3};
    std::array outs{std::vector<int>(3), std::vector<int>(3), std::vector<int>(4)};
    auto pending = on_all(ranks, [&](const group& each) -> request {
      return each.alltoallv(in, {1, 1, 1}, outs.at(static_cast<std::size_t>(each.rank())),
                            {each.rank() == 2 ? 2 : 1, 1, 1});
    });
    const error failure = failure_of(pending[2]);
    CHECK(failure.code() == errc::mismatch);
    CHECK_HAS(failure.what(), "rank 0 gives 4 bytes, but rank 2 takes 8");
    std::error_code either;
    for (request& each : pending)
      each.wait(either);
    check_usable(ranks);
  });
}

TEST_CASE("ranks agree on a call with counts, whether they give spans or layouts") {
  with_and_without_driver(2, [](const members& ranks) {
    const std::array in{std::vector<std::byte>(1, std::byte{1}),
                        std::vector<std::byte>(2, std::byte{2})};
    for (int round = 0; round < 3; ++round) {
      std::array outs{bytes(3), bytes(3)};
      std::array pending{
          request{ranks[0].allgatherv(in[0], outs[0], {1, 2})},
          request{ranks[1].allgatherv(const_layout{in[1]}, layout{outs[1]}, {1, 2})}};
      for (request& each : pending)
        CHECK(finish(each).bytes == 0);
      CHECK(same(outs[0], bytes{std::byte{1}, std::byte{2}, std::byte{2}}));
      CHECK(same(outs[1], outs[0]));
    }
  });
}

TEST_CASE("counts that do not fit their buffer are refused, also after many that did") {
  with_and_without_driver(2, [](const members& ranks) {
    const std::vector<int> in{1, 2};
    std::array outs{std::vector<int>(2), std::vector<int>(2)};
    const auto exchange = [&](const counts& sizes) {
      return on_all(ranks, [&](const group& each) -> request {
        return each.alltoallv(in, sizes, outs.at(static_cast<std::size_t>(each.rank())), {1, 1});
      });
    };
    constexpr std::int64_t wrapping = (std::int64_t{1} << 62) + 1;
    for (const counts& wrong : {counts{1}, {1, 1, 0}, {1, 2}, {1, 0}, {3, -1}, {wrapping, 1}}) {
      for (int round = 0; round < 3; ++round)
        wait_all(exchange({1, 1}));
      CHECK(outs == std::array{std::vector{1, 1}, std::vector{2, 2}});
      for (request& each : exchange(wrong))
        CHECK(failure_of(each).code() == errc::invalid_argument);
    }
  });
}

} // namespace
} // namespace troupe::test
