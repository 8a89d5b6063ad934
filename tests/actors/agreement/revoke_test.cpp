#include "protocols/wire.hpp"
#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a revocation fails all that is pending on its group, on every rank, and nothing else") {
  with_and_without_driver(6, [](const members& worlds) {
    const members ranks = take_all(on_all(worlds, [](const group& each) { return each.split(0); }));
    meet(ranks);
    std::vector<request> pending;
    request elsewhere = worlds[1].recv(2, 0, bytes{});
    for (const group& each : std::span{ranks}.subspan(1)) {
      pending.push_back(each.recv(any_source, 1, bytes{}, {.survive_loss = true}));
      pending.push_back(each.probe(0, 1));
      pending.push_back(each.send(each.rank() - 1, 2, bytes(large)));
      pending.push_back(each.multicast({0}, 3, bytes(medium)));
      pending.push_back(each.barrier());
      pending.push_back(each.allreduce(std::vector{1}, sum, {.tag = 5}));
    }
    ranks[0].revoke();
    for (request& each : pending)
      CHECK(failure_of(each).code() == errc::revoked);
    for (const group& each : ranks) {
      CHECK_HAS(failure_of(each.send(0, 0, bytes{})).what(), "rank 0 has revoked this group");
      CHECK(failure_of(each.recv(0, 0, bytes{})).code() == errc::revoked);
      CHECK(failure_of(each.barrier()).code() == errc::revoked);
    }
    finish(worlds[2].send(1, 0, bytes{}));
    finish(elsewhere);
    check_usable(worlds);
    members left;
    for (const survivors& each :
         take_all(on_all(ranks, [](const group& each) { return each.shrink(); })))
      left.push_back(each.ranks);
    check_usable(left);
  });
}

TEST_CASE("a revocation passes ranks that have gone, or have yet to make the group") {
  job ranks{9};
  for (const int rank : {1, 2, 4, 8})
    ranks.nodes.at(static_cast<std::size_t>(rank)).close();
  request waiting = ranks[7].scope("late").recv(6, 0, bytes{});
  ranks[0].scope("late").revoke();
  CHECK(failure_of(waiting).code() == errc::revoked);
  CHECK(failure_of(ranks[3].scope("late").recv(0, 0, bytes{})).code() == errc::revoked);
}

TEST_CASE("a shrink frees a chain of ranks that wait for living neighbours, and tagged calls") {
  const job ranks{4};
  std::array<request, 3> pending{ranks[0].recv(1, 0, bytes{}), ranks[1].recv(2, 0, bytes{}),
                                 ranks[2].barrier({.tag = 1})};
  const auto shrinking = ranks[3].shrink();
  for (request& each : pending) {
    CHECK(failure_of(each).code() == errc::peer_lost);
    CHECK_HAS(each.failure()->what(), "rank 3 has called shrink on this group");
  }
}

TEST_CASE("what a rank has sent or finished before its shrink still succeeds at the others") {
  with_and_without_driver(2, [](const members& ranks) {
    meet(ranks);
    finish(ranks[0].send(1, 0, pattern(8)));
    finish(ranks[0].broadcast(0, pattern(8)));
    const auto shrinking = ranks[0].shrink();
    CHECK(failure_of(ranks[1].recv(0, 1, bytes{})).code() == errc::peer_lost);
    CHECK(same(ranks[1].recv_new(0, 0).take(), pattern(8)));
    CHECK(same(ranks[1].broadcast(0, bytes(8)).take(), pattern(8)));
  });
}

TEST_CASE("a shrink drops the messages that were not received, and their credit comes back") {
  const job ranks{3, {{{"credit", "64k"}}}};
  std::vector<request> sends;
  sends.reserve(201);
  for (int count = 0; count < 200; ++count)
    sends.push_back(ranks[0].send(1, 0, bytes(1000)));
  sends.push_back(ranks[0].multicast({1, 2}, 0, bytes(large), {.tree = "chain"}));
  catch_up(ranks[1], ranks[0]);
  const auto left =
      take_all(on_all(members_of(ranks), [](const group& each) { return each.shrink(); }));
  for (request& each : sends) {
    std::error_code code;
    REQUIRE(each.wait_for(patience));
    each.wait(code);
  }
  catch_up(ranks[1], ranks[0]);
  for (int count = 0; count < 30; ++count)
    finish(left[0].ranks.send(1, 0, bytes(1000)));
}

TEST_CASE("ranks agree on the AND of their flags, call after call, and on who had no say") {
  job ranks{4};
  members all = members_of(ranks);
  std::vector<std::vector<owning_request<consensus>>> rounds;
  for (std::uint64_t round = 0; round < 20; ++round)
    rounds.push_back(on_all(all, [&](const group& each) {
      return each.agree(round << 8 | (0xff ^ 1U << each.rank()));
    }));
  for (std::uint64_t round = 0; round < rounds.size(); ++round)
    for (const consensus& each : take_all(std::move(rounds[round])))
      CHECK((each.flags == (round << 8 | 0xf0) && each.lost.empty()));
  all[2].revoke();
  ranks.nodes[0].close();
  all.erase(all.begin());
  for (const consensus& each :
       take_all(on_all(all, [](const group& each) { return each.agree(6); })))
    CHECK((each.flags == 6 && each.lost == std::vector{0}));
}

TEST_CASE("a rank that is closing holds up no shrink and no receive, and its sends still arrive") {
  for (const int receiver : {0, 1}) {
    job ranks{3};
    const group other = ranks[receiver].scope("other");
    ranks[2].scope("other").send(receiver, 0, pattern(large)).detach();
    catch_up(ranks[2], ranks[receiver]);
    request closing = ranks.nodes[2].start_close(1h);
    CHECK(failure_of(other.recv(2, 1, bytes{})).code() == errc::peer_lost);
    std::array shrinks{ranks[0].shrink(), ranks[1].shrink()};
    for (auto& each : shrinks) {
      finish(each);
      CHECK(each.take().lost == std::vector{2});
    }
    CHECK(same(other.recv_new(2, 0).take(), pattern(large)));
    finish(closing);
  }
}

TEST_CASE("a shrink frees the ranks that wait in an agree which its caller has left out") {
  for (const int shrinker : {0, 1, 2}) {
    const job ranks{3};
    std::vector<owning_request<survivors>> shrinks;
    shrinks.push_back(ranks[shrinker].shrink());
    const std::vector others{ranks[(shrinker + 1) % 3], ranks[(shrinker + 2) % 3]};
    const error ended = failure_of(others[0].recv(shrinker, 0, bytes{}));
    CHECK((ended.code() == errc::peer_lost && !ended.rank()));
    for (const consensus& each :
         take_all(on_all(others, [](const group& each) { return each.agree(1); })))
      CHECK((each.flags == 0 && each.lost.empty()));
    for (const group& each : others)
      shrinks.push_back(each.shrink());
    for (const survivors& each : take_all(std::move(shrinks)))
      CHECK(each.ranks.size() == 3);
  }
}

TEST_CASE("an exception ends a collective that borrows its buffer, and the others hear of it") {
  for (const bool has_met : {true, false}) {
    const job ranks{2};
    if (has_met)
      wait_all(ranks[0].barrier(), ranks[1].barrier());
    std::vector data(100'000, 1);
    const auto leave = [&] {
      const request pending = ranks[1].allreduce(data, sum);
      throw std::logic_error{"on its way"};
    };
    CHECK_THROWS_AS(leave(), std::logic_error);
    CHECK_HAS(failure_of(ranks[0].allreduce(data, sum)).what(), "an exception has unwound");
  }
}

TEST_CASE("an error on a subgroup names it, and the world's ranks") {
  const job ranks{4};
  const group part = ranks[3].subgroup({2, 3}, "solver");
  const error failure = failure_of(part.recv(0, 7, bytes{}, {.deadline = 0s}));
  CHECK(std::string{failure.what()} ==
        "rank 1: receive from rank 0 (tag 7) failed: its deadline passed (in the subgroup "
        "\"solver\", whose rank 0 is world rank 2 and rank 1 is world rank 3)");
  CHECK(failure.rank() == 0);
}

TEST_CASE("every cause of a failure crosses the wire as it is") {
  for (auto code = static_cast<std::uint64_t>(errc::cancelled);
       code <= static_cast<std::uint64_t>(errc::no_quorum); ++code)
    CHECK(protocols::errc_from(code) == static_cast<errc>(code));
}

} // namespace
} // namespace troupe::test
