// When collectives finish, and which calls belong together.

#include <future>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a barrier holds every rank until the last has entered") {
  with_and_without_driver(3, [](const members& ranks) {
    for (int round = 0; round < 2; ++round) {
      std::array early{ranks[0].barrier(), ranks[1].barrier()};
      CHECK_FALSE(early[0].cancel());
      for (request& each : early)
        CHECK_FALSE(each.wait_for(5ms));
      finish(ranks[2].barrier());
      wait_all(early);
    }
  });
}

TEST_CASE("waitall holds only its root") {
  with_and_without_driver(6, [](const members& ranks) {
    for (int round = 0; round < 20; ++round) {
      request root = ranks[2].waitall(2);
      for (const std::size_t rank : {0U, 4U, 3U, 5U})
        finish(ranks[rank].waitall(2));
      CHECK_FALSE(root.wait_for(1ms));
      finish(ranks[1].waitall(2));
      finish(root);
    }
  });
}

TEST_CASE("a waitall holds no rank but its root, even behind an unfinished call or a late rank") {
  with_and_without_driver(3, [](const members& ranks) {
    meet(ranks);
    request unfinished = ranks[1].barrier();
    for (int round = 0; round < 200; ++round)
      finish(ranks[1].waitall(0));
    std::vector<request> pending;
    for (const group& each : {ranks[0], ranks[2]})
      for (int round = -1; round < 200; ++round)
        pending.push_back(round < 0 ? each.barrier() : each.waitall(0));
    finish_all(std::move(pending));
    finish(unfinished);
  });
}

TEST_CASE("many collectives may be in flight, small and large") {
  for (const int size : {1, 2, 5}) {
    with_and_without_driver(size, [&](const members& ranks) {
      std::vector<std::pair<int, owning_request<std::vector<int>>>> pending;
      for (const group& each : ranks) {
        for (int call = 0; call < 100; ++call) {
          const std::size_t count = call % 25 == 0 ? 100'000 : 2;
          pending.emplace_back(size * call, each.allreduce(std::vector(count, call), sum));
          each.barrier().detach();
          pending.emplace_back(1 + each.rank(), each.scan(std::vector{1}, sum));
          pending.emplace_back(call % size,
                               each.broadcast(call % size, std::vector(count, each.rank())));
        }
      }
      for (auto& [expected, each] : pending) {
        finish(each);
        const std::vector<int> result = each.take();
        REQUIRE(result == std::vector(result.size(), expected));
      }
      meet(ranks);
    });
  }
}

TEST_CASE("a collective advances while its rank does not call") {
  with_and_without_driver(3, [](const members& ranks) {
    auto pending = on_all(
        ranks, [](const group& each) { return each.allreduce(std::vector(500'000, 1), sum); });
    std::promise<void> done;
    std::move(pending[1]).signal(handler{[&](const event& /*finished*/) { done.set_value(); }});
    CHECK(done.get_future().wait_for(patience) == std::future_status::ready);
    wait_all(pending[0], pending[2]);
  });
}

TEST_CASE("calls with tags match by tag, whichever thread starts first") {
  with_and_without_driver(3, [](const members& ranks) {
    const auto count_up = [](const group& each, int tag) {
      const collective_options options{.deadline = patience, .tag = tag};
      int total = 0;
      for (int round = 0; round < 30; ++round)
        total += each.allreduce(std::vector{tag + round}, sum, options).take().at(0);
      return total;
    };
    std::vector<std::pair<int, std::future<int>>> threads;
    for (const group& each : ranks)
      for (int turn = 0; turn < 3; ++turn)
        threads.emplace_back((turn + each.rank()) % 3, std::async(std::launch::async, count_up,
                                                                  each, (turn + each.rank()) % 3));
    check_usable(ranks);
    for (auto& [tag, total] : threads)
      CHECK(total.get() == 3 * (30 * tag + 435));
  });
}

TEST_CASE("split orders each colour by key and rank, and its groups are independent") {
  const job ranks{5};
  const members parts = take_all(on_all(members_of(ranks), [](const group& each) {
    return each.split(each.rank() % 2 - 7, each.rank() == 0 ? 1 : 0);
  }));
  const members evens{parts[2], parts[4], parts[0]};
  const members odds{parts[1], parts[3]};
  CHECK(parts[0].rank() == 2);
  CHECK(parts[0].peer_of(1) == ranks[0].peer_of(4));
  request early = parts[0].barrier();
  check_usable(odds);
  check_usable(members_of(ranks));
  wait_all(parts[2].barrier(), parts[4].barrier(), early);
  check_trial(evens, {trial::gather, 3, 2});
  check_transfer(parts[3], parts[1], large);
}

TEST_CASE("groups that are split and dropped leave room for more") {
  const job ranks{2};
  for (int round = 0; round < 300; ++round) {
    const members host =
        take_all(on_all(members_of(ranks), [](const group& each) { return each.split_by_host(); }));
    check_usable(host);
    REQUIRE(host[0].driver_name().take() == "shm");
  }
}

TEST_CASE("a subgroup is made by its own ranks alone, and a bad list is refused") {
  const job ranks{4};
  check_trial({ranks[3].subgroup({3, 1}), ranks[1].subgroup({3, 1})}, {trial::allgather, 2});
  request named = ranks[3].subgroup({3, 1}, "a").barrier();
  check_usable({ranks[3].subgroup({3, 1}, "b"), ranks[1].subgroup({3, 1}, "b")});
  wait_all(ranks[1].subgroup({3, 1}, "a").barrier(), named);
  CHECK_HAS(thrown_by([&] { ranks[0].subgroup({0, 4}); }).what(), "there is no rank 4");
  CHECK_HAS(thrown_by([&] { ranks[0].subgroup({0, 1, 1}); }).what(), "rank 1 is listed twice");
  CHECK(thrown_by([&] { ranks[0].subgroup({1, 2}); }).code() == errc::invalid_argument);
}

TEST_CASE("every rank has the same plan, which a setting can force") {
  const auto plans = [](const job& ranks, collective_kind kind) {
    return take_all(on_all(members_of(ranks), [&](auto& each) { return each.plan_for(kind, 8); }));
  };
  const auto free = plans(job{4}, trial::allreduce);
  for (const collective_plan& each : free) {
    CHECK(each.by_driver);
    CHECK(each.algorithm == "recursive_doubling");
    CHECK(each.cost == free[0].cost);
  }
  const job forced{4, {{{"collective_algorithm", " Ring, broadcast:CHAIN"}}}};
  CHECK(plans(forced, trial::allreduce)[3].algorithm == "ring");
  CHECK(plans(forced, trial::broadcast)[3].algorithm == "chain");
  CHECK_FALSE(plans(forced, trial::broadcast)[0].by_driver);
  CHECK(plans(forced, trial::gather)[0].by_driver);
  for (const collective_kind kind : all_kinds())
    check_trial(members_of(forced), {kind, 4, 1, 3, false, true});
}

} // namespace
} // namespace troupe::test
