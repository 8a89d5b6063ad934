// The engine's results, against the plain reference.

#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"
#include "tests/collectives/simulation.hpp"
#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

/// Calls `check` with each call at each root, among the first 1 to 17 ranks.
void at_every_size_and_root(const std::function<void(const members&, const trial&)>& check) {
  const job ranks{17};
  std::vector<int> chosen;
  for (int size = 1; size <= (sanitized ? 9 : 17); ++size) {
    chosen.push_back(size - 1);
    members part;
    for (const int rank : chosen)
      part.push_back(ranks[rank].subgroup(chosen));
    for (const collective_kind kind : all_kinds()) {
      for (int root = 0; root < (collectives::has_root(kind) ? size : 1); ++root) {
        const int mix = size + root;
        check(part, {kind, size, root, mix % 3 == 0 ? 1U : 19U, mix % 2 == 1, mix % 4 >= 2});
      }
    }
  }
}

TEST_CASE("every algorithm gives the reference's result, at 1 to 17 ranks and every root") {
  at_every_size_and_root([](const members& ranks, const trial& call) {
    for (const collectives::algorithm* how : collectives::algorithms())
      if (how->cost(simulation::task_of(call, 0, nullptr)))
        check_trial(ranks, call, {.algorithm = how->name});
  });
}

TEST_CASE("the driver shm gives the reference's result, at 1 to 17 ranks and every root") {
  at_every_size_and_root([](const members& ranks, const trial& call) {
    check_trial(ranks, call);
    REQUIRE(ranks[0].plan_for(call.kind, 8).take().by_driver == (call.size > 1));
  });
}

TEST_CASE("collectives of any length give the reference's result, in place or not") {
  for (const int size : {2, 3, 5}) {
    with_and_without_driver(size, [&](const members& ranks) {
      int turn = 0;
      for (const std::size_t count : {0U, 6U, 7U, 1500U, 4097U, 40'003U})
        for (const collective_kind kind : all_kinds())
          for (const bool in_place : {false, true})
            check_trial(ranks, {kind, size, turn % size, count, in_place, ++turn % 3 == 0});
    });
  }
}

/// The driver shm, as on a host that is crowded or not, whatever this one is.
class shm_as_if final : public collective_driver {
public:
  explicit shm_as_if(bool is_crowded) : is_crowded_{is_crowded} {}

  bool available(const collective_topology& /*topology*/, collective_kind kind,
                 std::uint64_t bytes) const noexcept override {
    return shm_->available(topology_, kind, bytes);
  }

  std::unique_ptr<collective_session> open(const collective_topology& topology) override {
    topology_ = topology;
    topology_.is_crowded = is_crowded_;
    return shm_->open(topology_);
  }

  bool poll(std::vector<collective_outcome>& finished) noexcept override {
    return shm_->poll(finished);
  }

private:
  bool is_crowded_;
  collective_topology topology_{};
  std::unique_ptr<collective_driver> shm_ = drivers::make_segment_driver({});
};

TEST_CASE("the driver shm gives the reference's result, whether or not ranks share processors") {
  using enum collective_kind;
  for (const bool is_crowded : {false, true}) {
    CAPTURE(is_crowded);
    const job nodes{
        4,
        {.collective_drivers = {{"shm", [=] { return std::make_unique<shm_as_if>(is_crowded); }}}}};
    const members ranks = members_of(nodes);
    for (const std::size_t count : {0U, 1U, 7U, 1500U, 9000U, 140'003U})
      for (const collective_kind kind : {scan, allreduce, scatter, alltoall, reduce_scatter})
        for (const bool in_place : {false, true})
          check_trial(ranks, {kind, 4, 0, count, in_place, count % 2 == 1});
    for (const std::size_t count : {1U, 1500U, 140'003U}) {
      const auto before = take_all(on_all(ranks, [&](const group& each) {
        return each.exscan(std::vector(count, 1 << each.rank()), sum);
      }));
      for (std::size_t rank = 1; rank < before.size(); ++rank)
        CHECK(before[rank] == std::vector(count, (1 << rank) - 1));
    }
    CHECK(ranks[0].plan_for(alltoall, 1 << 20).take().by_driver == is_crowded);
    CHECK_FALSE(ranks[0].plan_for(reduce_scatter, 4 << 20).take().by_driver);
  }
}

TEST_CASE("reduce_scatter takes elements of which a step cannot hold one for each rank") {
  using page = std::array<int, 1024>;
  const auto add_ends = [](page left, const page& right) {
    left.back() += right.back();
    return left;
  };
  with_and_without_driver(9, [&](const members& ranks) {
    std::vector<page> in(ranks.size());
    for (int next = 0; page & each : in)
      each.back() = ++next;
    std::vector<page> out(ranks.size());
    finish_all(on_all(ranks, [&](const group& each) {
      return each.reduce_scatter(
          in, std::span{out}.subspan(static_cast<std::size_t>(each.rank()), 1), add_ends);
    }));
    for (int next = 0; const page& each : out)
      CHECK(each.back() == 9 * ++next);
  });
}

template <class T>
T reduced(const members& ranks, std::vector<T> inputs, reduction how) {
  finish_all(on_all(ranks, [&](const group& each) {
    return each.allreduce(value(inputs[static_cast<std::size_t>(each.rank())]), how);
  }));
  CHECK(inputs == std::vector(inputs.size(), inputs[0]));
  return inputs[0];
}

TEST_CASE("allreduce applies each reduction to each kind of number") {
  with_and_without_driver(3, [](const members& ranks) {
    CHECK(reduced<int>(ranks, {1, -2, 7}, sum) == 6);
    CHECK(reduced<float>(ranks, {1.5, -2, 4}, product) == -12);
    CHECK(reduced<std::int8_t>(ranks, {3, -100, 0}, min) == -100);
    CHECK(reduced<std::uint64_t>(ranks, {1, ~0ULL, 5}, max) == ~0ULL);
    CHECK(reduced<std::uint16_t>(ranks, {65535, 2, 0}, sum) == 1);
    CHECK(reduced<int>(ranks, {0x70f, 0x30e, 0x60d}, bit_and) == 0x20c);
    CHECK(reduced<int>(ranks, {0x100, 2, 3}, bit_or) == 0x103);
    CHECK(reduced<int>(ranks, {0x100, 2, 3}, bit_xor) == 0x101);
  });
}

TEST_CASE("a function of the user's reduces structures of any size") {
  struct located {
    double least;
    std::array<int, 3> where;
  };
  using table = std::array<std::uint16_t, 3001>;
  with_and_without_driver(5, [](const members& ranks) {
    const commutative lower{[](const located& one, const located& other) {
      return one.least < other.least ? one : other;
    }};
    for (const auto& result : take_all(on_all(ranks, [&](const group& each) {
           const located mine{std::abs(each.rank() - 3.2), {0, 0, each.rank()}};
           return each.allreduce(std::vector(3000, mine), lower);
         })))
      CHECK(std::ranges::count(result, 3, [](auto& each) { return each.where[2]; }) == 3000);
    for (const auto& result : take_all(on_all(ranks, [](const group& each) {
           table mine{};
           mine.back() = static_cast<std::uint16_t>(each.rank());
           return each.allreduce(std::vector(9, mine),
                                 [](const table&, const table& last) { return last; });
         })))
      CHECK(result.back().back() == 4);
  });
}

TEST_CASE("collectives take layouts, which need not agree") {
  with_and_without_driver(2, [](const members& ranks) {
    std::vector first{1, 2, 3, 4, 5, 6};
    std::vector second{10, 20, 30, 40, 50, 60};
    const auto evens = strided(first, {{3, 2}});
    const auto ends = blocks(std::span{second}.last(1), std::span{second}.first(2));
    wait_all(ranks[0].allreduce(evens, sum), ranks[1].allreduce(ends, sum));
    CHECK(first == std::vector{61, 2, 13, 4, 25, 6});
    CHECK(second == std::vector{13, 25, 30, 40, 50, 61});

    wait_all(ranks[0].broadcast(0, evens), ranks[1].broadcast(0, std::span{second}.last(3)));
    CHECK(second == std::vector{13, 25, 30, 61, 13, 25});

    wait_all(ranks[0].allgather(strided(first, {{2, 5}})),
             ranks[1].allgather(value(second[2]), strided(second, {{2, 3}})));
    CHECK(first == std::vector{61, 2, 13, 4, 25, 30});
    CHECK(second == std::vector{61, 25, 30, 30, 13, 25});

    wait_all(ranks[0].gather(0, value(first[1]), strided(first, {{2, 2}})),
             ranks[1].gather(0, value(second[4]), ends));
    CHECK(first == std::vector{2, 2, 13, 4, 25, 30});
    CHECK(second == std::vector{61, 25, 30, 30, 13, 25});
  });
}

} // namespace
} // namespace troupe::test
