// Lanes, packet pools and matchers.

#include <future>

#include "protocols/unexpected_table.hpp"
#include "tests/support/stall.hpp"
#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

TEST_SUITE_BEGIN("drivers");

TEST_CASE("on every driver lanes carry their own traffic, whichever end makes them first") {
  in_every_job([](const job& ranks, int last) {
    const group early = ranks[0].on(lane{ranks.nodes.front(), "side"});
    request sent = early.send(last, 1, pattern(medium, 1));
    const request on_main = ranks[0].send(last, 1, pattern(8, 2));
    CHECK(same(ranks[last].recv_new(0, 1).take(), pattern(8, 2)));
    const group late = last == 0 ? early : ranks[last].on(lane{ranks.nodes.back(), "side"});
    CHECK(same(late.recv_new(0, 1).take(), pattern(medium, 1)));
    finish(sent);
    check_transfer(late, early, large);

    bytes memory = pattern(64);
    const region exposed = late.expose(memory);
    CHECK(same(early.get(exposed.key(), 0, bytes(64)).take(), memory));
    CHECK(failure_of(ranks[0].get(exposed.key(), 0, bytes(8))).code() == errc::invalid_key);
  });
}

TEST_SUITE_END();

TEST_CASE("threads on lanes of their own, and on a shared one, each get their messages") {
  const job ranks{2};
  const auto work = [&](int rank, std::uint64_t thread) {
    const node& self = ranks.nodes[static_cast<std::size_t>(rank)];
    const lane own{self, std::to_string(thread)};
    const completion_queue queue{own, {}};
    const group mine = ranks[rank].on(own);
    mine.on_active("mail", queue, {{"zero_copy_am", "on"}});
    mine.barrier().wait();
    std::uint64_t intact = 0;
    for (std::uint64_t i = 0; i < 300; ++i) {
      const bytes data = pattern(i * i % 20'000, i + thread);
      wait_all(mine.send_active(1 - rank, "mail", i, data));
      request sent = ranks[rank].send(1 - rank, thread, data);
      intact += same(ranks[rank].recv_new(1 - rank, thread).take(), data) &&
                        same(queue.pop(patience).data, data)
                    ? 1U
                    : 0U;
      sent.wait();
    }
    return intact;
  };
  std::vector<std::future<std::uint64_t>> threads;
  for (const int rank : {0, 1})
    for (const std::uint64_t thread : {0U, 1U, 2U})
      threads.push_back(std::async(std::launch::async, work, rank, thread));
  for (auto& each : threads)
    CHECK(each.get() == 300);
}

TEST_CASE("a lane goes on while a handler holds up another") {
  const job ranks{2};
  const std::array<group, 2> side{ranks[0].on(lane{ranks.nodes[0], "side"}),
                                  ranks[1].on(lane{ranks.nodes[1], "side"})};
  stall stalled{ranks[0], ranks[1]};
  check_transfer(side[0], side[1], large);
  stalled.release();
}

TEST_CASE("closing a node flushes its lanes, and fails what peers await on theirs") {
  job ranks{3};
  const group from = ranks[0].on(lane{ranks.nodes[0], "side"});
  const group to = ranks[1].on(lane{ranks.nodes[1], "side"});
  from.send(1, 1, pattern(large)).detach();
  request never = to.recv_new(0, 2);
  catch_up(ranks[0], ranks[2]);
  request closing = ranks.nodes[0].start_close(patience);
  CHECK_FALSE(closing.wait_for(20ms));
  CHECK(same(to.recv_new(0, 1).take(), pattern(large)));
  finish(closing);
  CHECK(failure_of(never).code() == errc::peer_lost);
  CHECK(failure_of(from.send(1, 0, bytes{})).code() == errc::closed);
  CHECK(failure_of(ranks[2].on(lane{ranks.nodes[2], "side"}).recv_new(0, 0)).code() ==
        errc::peer_lost);
  CHECK(thrown_by([&] { lane{ranks.nodes[0], "late"}; }).code() == errc::closed);
}

TEST_CASE("a send to a lane that is never made is reported by close") {
  job ranks{2};
  request sent = ranks[0].on(lane{ranks.nodes[0], "alone"}).send(1, 0, pattern(8));
  CHECK(thrown_by([&] { ranks.nodes[0].close(20ms); }).code() == errc::timed_out);
  CHECK(failure_of(sent).code() == errc::timed_out);
}

TEST_CASE("a lane's name, node and settings are checked") {
  const job ranks{2};
  const lane side{ranks.nodes[0], "side"};
  CHECK(thrown_by([&] { lane{ranks.nodes[0], "side"}; }).code() == errc::name_taken);
  CHECK(thrown_by([&] { ranks[1].on(side); }).code() == errc::invalid_argument);
  CHECK_HAS(thrown_by([&] {
              lane{ranks.nodes[0], "a", {{{"listen", "h:1"}}}};
            }).what(),
            "listen is a setting of a node, and a lane cannot");
  CHECK_HAS(thrown_by([&] {
              packet_pool{ranks.nodes[0], {{"cq_type", "lcrq"}}};
            }).what(),
            "cq_type is a setting of a queue, and a pool cannot");
  CHECK_HAS(thrown_by([&] {
              synchronizer{side, {{"Sync-Threshold", "0"}}};
            }).what(),
            "a number from 1");
}

TEST_CASE("lanes without a driver in common fail each other, and no other lane") {
  const job ranks{2};
  const group one = ranks[0].on(lane{ranks.nodes[0], "side", {{{"drivers", "self"}}}});
  const group other = ranks[1].on(lane{ranks.nodes[1], "side"});
  CHECK_HAS(failure_of(one.recv_new(1, 0)).what(), "no driver here reaches it");
  CHECK_HAS(failure_of(other.recv_new(0, 0)).what(), "has refused the link");
  check_transfer(ranks[0], ranks[1], 8);
}

TEST_CASE("npackets: a pool lends that many, from any thread, and they may outlive it") {
  std::vector<buffer> out;
  {
    const job ranks{1};
    const packet_pool pool{ranks.nodes[0], {{"npackets", "8"}, {"packet_size", "1k"}}};
    for (int round = 0; round < 3; ++round) {
      out.clear();
      CHECK(pool.available() == 8);
      std::async(std::launch::async, [&] {
        while (auto next = pool.take(1024))
          out.push_back(*next);
      }).get();
      CHECK(out.size() == 8);
      CHECK(pool.available() == 0);
    }
    CHECK_HAS(thrown_by([&] { pool.take(1025); }).what(), "packet_size of 1024");
  }
  for (buffer& each : out)
    std::ranges::fill(each, std::byte{1});
}

TEST_CASE("packet_return_threshold: a fuller packet returns to the thread that took it") {
  const job ranks{1};
  for (const std::size_t size : {100U, 101U}) {
    const packet_pool pool{ranks.nodes[0], {{"packet_return_threshold", "100"}}};
    std::optional<buffer> packet = pool.take(size);
    const auto free_it = [&] {
      packet.reset();
      return pool.cached();
    };
    CHECK(std::async(std::launch::async, free_it).get() == (size == 100 ? 1 : 0));
    CHECK(pool.cached() == (size == 100 ? 0 : 1));
  }
}

TEST_CASE("zero_copy_am: a message is lent in a packet of its lane's pool until it is let go") {
  const job ranks{1};
  const packet_pool pool{ranks.nodes[0], {{"npackets", "2"}}};
  const lane side{ranks.nodes[0], "side", {.pool = pool}};
  const group own = ranks[0].on(side);
  for (const std::string lends : {"on", "off"}) {
    const completion_queue queue{side};
    own.on_active(lends, queue, {{"zero_copy_am", lends}});
    std::vector<event> held;
    for (std::size_t i = 1; i <= 3; ++i) {
      finish(own.send_active(0, lends, 0, pattern(500, i)));
      CHECK(same(held.emplace_back(queue.pop(patience)).data, pattern(500, i)));
      CHECK(pool.available() == (lends == "off" ? 2 : 2 - std::min<std::size_t>(i, 2)));
    }
    held.clear();
    CHECK(pool.available() == 2);
  }
}

TEST_CASE("a matcher compares rank, tag, both or neither, with either kind of queue") {
  const job ranks{3};
  const std::array<std::pair<match_by, std::pair<int, std::uint64_t>>, 4> expected{
      {{match_by::rank_and_tag, {2, 8}},
       {match_by::rank, {2, 7}},
       {match_by::tag, {1, 8}},
       {match_by::neither, {1, 7}}}};
  for (const std::string type : {"map", "queue"}) {
    for (const auto& [by, first] : expected) {
      const std::string name = type + std::to_string(static_cast<int>(by));
      const auto with_matcher = [&, policy = by](int rank) {
        return ranks[rank].with(matcher{ranks.nodes[static_cast<std::size_t>(rank)],
                                        name,
                                        policy,
                                        {{"matching_engine_type", type}}});
      };
      // These messages come before the receiver has its matcher.
      std::vector<request> sends;
      for (const int rank : {1, 2}) {
        for (const std::uint64_t tag : {7U, 8U})
          sends.push_back(with_matcher(rank).send(0, tag, pattern(tag == 7 ? 8 : large)));
        catch_up(ranks[rank], ranks[0]);
      }
      const group receiver = with_matcher(0);
      const status got = finish(receiver.recv_new(2, 8));
      CHECK(std::pair{got.source, got.tag} == first);
      for (int left = 3; left > 0; --left)
        finish(receiver.recv_new(any_source, any_tag));
      wait_all(sends);
      request waiting = receiver.recv_new(2, 8);
      request cancelled = receiver.recv_new(2, 8);
      CHECK(cancelled.cancel());
      finish(with_matcher(first.first).send(0, first.second, bytes{}));
      CHECK(finish(waiting).tag == first.second);
    }
  }
}

TEST_CASE("matching_engine_type: a queue keeps no index, and finds the same message") {
  for (const bool linear : {false, true}) {
    protocols::unexpected_table table{linear};
    for (std::uint64_t tag = 0; tag < 10; ++tag)
      table.add({0, tag, link_id{}}, protocols::item_kind::eager, {});
    CHECK(table.find({.hook = {}, .tag = 7, .link = link_id{}})->key.tag == 7);
    CHECK(table.index_count() == (linear ? 0 : 1));
  }
}

} // namespace
} // namespace troupe::test
