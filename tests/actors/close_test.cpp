#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("any thread can close a node") {
  node self;
  const group world = self.world();
  check_transfer(world, world, 8);
  std::thread{[&] { self.close(); }}.join();
  CHECK(failure_of(world.barrier()).code() == errc::closed);
}

TEST_CASE("what was sent before a close is still received") {
  job ranks{2};
  for (int i = 0; i < 10'000; ++i)
    ranks[0].send(1, 1, std::vector{i}).detach();
  ranks[0].send(1, 2, pattern(large)).detach();
  auto big = ranks[1].recv_new(0, 2);
  ranks.nodes[0].close(patience);
  CHECK(same(big.take(), pattern(large)));
  for (int i = 0, got = 0; i < 10'000; ++i) {
    finish(ranks[1].recv(0, 1, value(got)));
    REQUIRE(got == i);
  }
  CHECK_HAS(failure_of(ranks[1].recv_new(0, 1)).what(), "rank 0 has closed its node");
}

TEST_CASE("a close that races with the first call loses no message and is seen as a close") {
  // An odd step, so that both kinds of round come up.
  for (int round = 0; round < 600; round += sanitized ? 7 : 1) {
    CAPTURE(round);
    job ranks{2};
    request from_anyone = ranks[1].recv_new(any_source, 2);
    request named = ranks[1].recv_new(0, 1);
    // The delay sweeps across the handshake that the receive has started.
    for (const deadline delay{round * 1us}; deadline::clock::now() < delay.when();) {
    }
    if (round % 2 == 0)
      finish(ranks[0].send(1, 1, pattern(8)));
    else
      ranks[0].probe(1, 0).detach();
    ranks.nodes[0].close();
    REQUIRE(named.wait_for(patience));
    REQUIRE(named.failure().has_value() == (round % 2 != 0));
    REQUIRE(failure_of(ranks[1].probe(0, 1)).code() == errc::peer_lost);
    REQUIRE(from_anyone.cancel());
  }
}

TEST_CASE("a peer that leaves fails just the requests that name it") {
  job ranks{3};
  catch_up(ranks[0], ranks[1]);
  request from_leaver = ranks[0].recv_new(1, 1);
  request to_leaver = ranks[0].send(1, 1, pattern(large));
  request from_anyone = ranks[0].recv_new(any_source, 1);
  ranks.nodes[1].close();
  for (const error& failure :
       {failure_of(from_leaver), failure_of(to_leaver), failure_of(ranks[0].send(1, 0, bytes{})),
        failure_of(ranks[2].send(1, 0, bytes{})), failure_of(ranks[2].probe(1, 0))}) {
    CHECK(failure.code() == errc::peer_lost);
    CHECK(failure.rank() == 1);
  }
  finish(ranks[2].send(0, 1, bytes{}));
  CHECK(finish(from_anyone).source == 2);
}

TEST_CASE("closing fails pending receives, and handles that outlive the node") {
  std::optional<job> ranks{2};
  const group world = (*ranks)[0];
  std::array<request, 4> pending{world.recv_new(1, 0), world.probe(any_source, 0), world.barrier(),
                                 world.send(0, 1, pattern(large))};
  std::jthread sleeper{[&] { static_cast<void>(pending[0].wait_for(patience)); }};
  ranks->nodes[0].close();
  sleeper.join();
  ranks->nodes[0].close();
  ranks.reset();
  for (request& each : pending)
    CHECK(failure_of(each).code() == errc::closed);
  CHECK(failure_of(world.send(1, 0, bytes{})).code() == errc::closed);
  CHECK(failure_of(world.barrier()).code() == errc::closed);
}

TEST_CASE("a close that runs out of time says so, and gives the buffers back") {
  job ranks{2};
  auto sent = ranks[0].send(1, 0, pattern(large));
  finish(ranks[1].probe(0, 0));
  const error late = thrown_by([&] { ranks.nodes[0].close(5ms); });
  CHECK(late.code() == errc::timed_out);
  CHECK(late.rank() == 1);
  CHECK(failure_of(sent).code() == errc::timed_out);
  // The RTS is still there, but the memory behind it is the sender's again.
  CHECK(failure_of(ranks[1].recv_new(0, 0)).code() == errc::peer_lost);
}

TEST_CASE("nodes that close with sends to each other do not wait for each other") {
  job ranks{2};
  std::array<request, 2> sends{ranks[0].send(1, 0, pattern(large)),
                               ranks[1].send(0, 0, pattern(large))};
  request first = ranks.nodes[0].start_close();
  ranks.nodes[1].close(patience);
  finish(first);
  for (request& each : sends)
    CHECK(failure_of(each).code() == errc::peer_lost);
}

TEST_CASE("bad options are refused by name") {
  const auto refusal = [](const std::string& name, const std::string& text) {
    return std::string{thrown_by([&] { const node self{{{{name, text}}}}; }).what()};
  };
  CHECK_HAS(refusal("drivers", "shm,pigeon"),
            "\"pigeon\", but there are only ofi, self, shm, tcp, verbs");
  CHECK_HAS(refusal("credit", "plenty"), "the setting credit is \"plenty\"");
  CHECK_HAS(thrown_by([] { node::local_job(0); }).what(), "not 0");
  const job apart{2, {{{"drivers", "self"}}}};
  CHECK_HAS(failure_of(apart[0].send(1, 0, bytes{})).what(),
            "shm: the setting drivers does not name it");
}

} // namespace
} // namespace troupe::test
