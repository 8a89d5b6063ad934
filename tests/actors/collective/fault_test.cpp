// Collectives with bad arguments, and ranks that disagree, are late or leave.

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

using ints = std::vector<int>;

/// Rank 2 of 4 makes the call `odd`, and the others `usual`. All must fail, and then go on.
void check_disagreement(const std::function<request(const group&)>& usual,
                        const std::function<request(const group&)>& odd, const std::string& topic,
                        const std::string& oddity) {
  with_and_without_driver(4, [&](const members& ranks) {
    for (request& each :
         on_all(ranks, [&](const group& one) { return one.rank() == 2 ? odd(one) : usual(one); })) {
      const error failure = failure_of(each);
      CHECK(failure.code() == errc::mismatch);
      CHECK_HAS(failure.what(), "ranks disagree on the " + topic);
      CHECK_HAS(failure.what(), "rank 2 has " + oddity);
    }
    check_usable(ranks);
  });
}

TEST_CASE("ranks that disagree on a size all fail, and the next collective works") {
  for (const std::size_t count : {2U, 100'000U})
    check_disagreement([&](auto& each) { return each.allreduce(ints(count), sum); },
                       [](auto& each) { return each.allreduce(ints(1), sum); }, "size", "4 bytes");
}

TEST_CASE("ranks that disagree on the type, the operator, the call or the algorithm all fail") {
  const auto usual = [](const group& each) { return each.allreduce(ints(2), sum); };
  check_disagreement(
      usual, [](auto& each) { return each.allreduce(std::vector<float>(2), sum); }, "type",
      "float32");
  check_disagreement(
      usual, [](auto& each) { return each.allreduce(ints(2), max); }, "operator", "max");
  check_disagreement(
      usual, [](auto& each) { return each.barrier(); }, "call", "barrier");
  check_disagreement(
      usual, [](auto& each) { return each.allreduce(ints(2), sum, {.algorithm = "ring"}); },
      "algorithm", "ring");
}

/// The failures of the given calls, and of the two barriers after them.
std::string failures_after(const members& ranks, std::vector<request> pending) {
  std::string all;
  for (int round = 0; round < 3; ++round) {
    for (request& each : pending) {
      REQUIRE(each.wait_for(patience));
      std::error_code code;
      each.wait(code);
      all += code ? each.failure()->what() : "";
    }
    pending = on_all(ranks, [](const group& each) { return each.barrier(); });
  }
  finish_all(std::move(pending));
  return all;
}

TEST_CASE("ranks that disagree on a root neither hang nor get wrong data") {
  with_and_without_driver(2, [](const members& ranks) {
    for (auto& each :
         on_all(ranks, [](const group& one) { return one.broadcast(1 - one.rank(), ints{1}); }))
      CHECK_HAS(failure_of(each).what(), "on the root: rank 0 has 1, but rank 1 has 0");
    check_usable(ranks);
  });
}

TEST_CASE(
    "ranks that each take themselves for the root learn of it, at the latest in a later call") {
  with_and_without_driver(2, [](const members& ranks) {
    const std::string said = failures_after(ranks, on_all(ranks, [](const group& each) -> request {
                                              return each.broadcast(each.rank(), ints{1});
                                            }));
    CHECK_HAS(said, "ranks disagree");
    CHECK_HAS(said, "root");
  });
}

TEST_CASE("two roots of one broadcast are reported, even after many calls that only give") {
  const job ranks{2};
  const members both = members_of(ranks);
  finish_all(on_all(both, [](auto& each) { return each.broadcast(each.rank(), ints{1}); }));
  for (int call = 0; call < 300; ++call)
    finish_all(on_all(both, [&](auto& each) { return each.broadcast(call % 3 % 2, ints{1}); }));
  CHECK_HAS(failures_after(both, {}), "in an earlier call, ranks disagree on the root");
}

TEST_CASE("ranks that each take the other for the root of a waitall learn of it later") {
  const job ranks{2};
  const members both = members_of(ranks);
  for (int call = 0; call < 20; ++call)
    meet(both);
  CHECK_HAS(
      failures_after(both, on_all(both, [](auto& each) { return each.waitall(1 - each.rank()); })),
      "in an earlier call, ranks disagree on the root");
}

TEST_CASE("a disagreement on a size is named, even if the rank that gave has left") {
  for (const char* driver : {"auto", "none"}) {
    job ranks{2, {{{"collective_driver", driver}}}};
    meet(members_of(ranks));
    finish(ranks[0].broadcast(0, ints(2)));
    ranks.nodes[0].close();
    CHECK_HAS(failure_of(ranks[1].broadcast(0, ints(3))).what(),
              "on the size: rank 0 has 8 bytes, but rank 1 has 12 bytes");
  }
}

TEST_CASE("counts that do not go together are an error that names them") {
  const job ranks{2};
  request giver = ranks[1].gatherv(0, ints(3), ints{}, {});
  CHECK_HAS(failure_of(ranks[0].gatherv(0, ints(1), ints(3), {1, 2})).what(),
            "rank 1 gives 12 bytes, but rank 0 takes 8");
  for (auto& each : on_all({ranks[0].scope("b"), ranks[1].scope("b")}, [](const group& one) {
         return one.allgatherv(ints(1), ints(3), one.rank() == 0 ? counts{1, 2} : counts{2, 1});
       }))
    CHECK_HAS(failure_of(each).what(), "ranks 0 and 1 disagree on the counts");
}

TEST_CASE("a collective that times out fails on the ranks that come late too") {
  for (const bool has_met : {false, true}) {
    with_and_without_driver(3, [&](const members& ranks) {
      if (has_met)
        meet(ranks);
      const auto start = [&](std::size_t rank, deadline limit) {
        return ranks[rank].allreduce(ints(100'000), sum, {limit});
      };
      CHECK(failure_of(start(0, 2ms)).code() == errc::timed_out);
      request second = start(1, {});
      CHECK_HAS(failure_of(start(2, {})).what(), "it failed at rank 0: its deadline passed");
      CHECK(failure_of(second).rank() == 0);
      check_usable(ranks);
    });
  }
}

TEST_CASE("a bad argument fails the call on every rank that it holds up, and keeps its turn") {
  with_and_without_driver(3, [](const members& ranks) {
    for (auto& each : on_all(ranks, [](const group& one) {
           return one.allreduce(ints(one.rank() == 0 ? 3 : 1), ints(1), sum);
         }))
      CHECK_HAS(failure_of(each).what(), "the input has 12 bytes, but the output has 4");
    for (auto& each : on_all(ranks, [](const group& one) {
           return one.broadcast(one.rank() == 1 ? -1 : 1, ints(1));
         }))
      CHECK_HAS(failure_of(each).what(), "there is no rank -1; the group has ranks 0 to 2");
    check_usable(ranks);
  });
}

TEST_CASE("a bad root, size, count or algorithm is an error that names it") {
  const job ranks{2};
  const group& first = ranks[0];
  ints values(10);
  const std::span all{values};
  const auto complaint = [](request&& pending) { return std::string{failure_of(pending).what()}; };
  CHECK(failure_of(first.waitall(2)).code() == errc::invalid_rank);
  CHECK_HAS(complaint(first.reduce(7, values, sum)), "there is no rank 7");
  CHECK_HAS(complaint(first.allreduce(all.first(6), all.last(6), sum)), "overlap");
  CHECK_HAS(complaint(first.scatter(0, ints(5), ints(2))),
            "the input has 20 bytes, but 2 ranks with an output of 8 make 16");
  CHECK_HAS(complaint(first.alltoall(ints(5))), "5 elements cannot be divided among 2 ranks");
  CHECK_HAS(complaint(first.gatherv(0, ints(1), values, {1, 2, 7})),
            "3 counts, but the group has 2");
  CHECK_HAS(complaint(first.scatterv(0, values, {11, -1}, ints(11))), "the count for rank 1 is -1");
  CHECK_HAS(complaint(first.allgatherv(ints(1), values, {1, 2})), "its counts add up to 3");
  CHECK_HAS(complaint(first.allreduce(std::vector{1.0}, bit_or)), "needs integers");
  CHECK_HAS(complaint(first.scan(values, sum, {.algorithm = "ring"})),
            "no algorithm \"ring\", but only chain, recursive_doubling");
}

TEST_CASE("a function that throws fails the call on every rank") {
  with_and_without_driver(3, [](const members& ranks) {
    for (auto& each : on_all(ranks, [](const group& one) {
           return one.allreduce(ints(1),
                                [](int, int) -> int { throw std::runtime_error{"no way"}; });
         }))
      CHECK_HAS(failure_of(each).what(), "its function has thrown: no way");
    check_usable(ranks);
  });
}

TEST_CASE("a rank that leaves fails the calls that need it, but not those that it has served") {
  for (const char* driver : {"auto", "none"}) {
    job ranks{3, {{{"collective_driver", driver}}}};
    meet(members_of(ranks));
    finish(ranks[2].broadcast(2, ints{42}));
    ranks.nodes[2].close();
    CHECK(failure_of(ranks[2].barrier()).code() == errc::closed);
    const members left{ranks[0], ranks[1]};
    for (const ints& result :
         take_all(on_all(left, [](auto& each) { return each.broadcast(2, ints(1)); })))
      CHECK(result == ints{42});
    for (request& each : on_all(left, [](const group& one) { return one.barrier(); })) {
      CHECK(failure_of(each).code() == errc::peer_lost);
      CHECK(each.failure()->rank() == 2);
    }
    check_usable({ranks[0].subgroup({0, 1}), ranks[1].subgroup({0, 1})});
  }
}

TEST_CASE("a collective fails if it waits for a rank whose close waits for a receive") {
  for (const bool has_met : {false, true}) {
    job ranks{2};
    if (has_met)
      meet(members_of(ranks));
    request sent = ranks[0].send(1, 0, bytes(large));
    request closed = ranks.nodes[0].start_close(deadline{});
    const error why = failure_of(ranks[1].barrier());
    CHECK(why.code() == errc::peer_lost);
    CHECK(why.rank() == 0);
    finish(ranks[1].recv(0, 0, bytes(large)));
    finish(sent);
    finish(closed);
  }
}

TEST_CASE("a close finishes a detached collective of any length") {
  for (const bool has_met : {false, true}) {
    for (const char* driver : {"auto", "none"}) {
      for (const std::size_t count : {1U, 200'000U}) {
        job ranks{2, {{{"collective_driver", driver}}}};
        if (has_met)
          meet(members_of(ranks));
        ranks[0].allreduce(std::vector(count, 1), sum).detach();
        request closed = ranks.nodes[0].start_close(deadline{});
        auto total = ranks[1].allreduce(std::vector(count, 2), sum);
        finish(total);
        CHECK((total.take() == std::vector(count, 3)));
        finish(closed);
      }
    }
  }
}

TEST_CASE("a detached collective that the other rank never makes holds up neither close") {
  for (const bool has_met : {false, true}) {
    job ranks{2};
    if (has_met)
      meet(members_of(ranks));
    ranks[0].allreduce(std::vector(200'000, 1), sum).detach();
    std::array closed{ranks.nodes[0].start_close(deadline{}),
                      ranks.nodes[1].start_close(deadline{})};
    for (request& each : closed)
      CHECK(finish(each).bytes == 0);
  }
}

TEST_CASE("closing a node fails its unfinished collectives") {
  for (const bool has_met : {false, true}) {
    job ranks{2};
    if (has_met)
      meet(members_of(ranks));
    std::array pending{ranks[0].barrier(), ranks[0].barrier({.tag = 1}), ranks[0].unload_driver(),
                       ranks[0].barrier()};
    ranks.nodes[0].close();
    for (request& each : pending)
      CHECK(failure_of(each).code() == errc::closed);
    CHECK(failure_of(ranks[1].barrier({.tag = 2})).code() == errc::peer_lost);
  }
}

} // namespace
} // namespace troupe::test
