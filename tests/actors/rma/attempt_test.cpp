// The try forms, and the settings that decide their answers.

#include <future>
#include <latch>
#include <map>

#include "tests/support/stall.hpp"
#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

/// Two ranks whose network takes no more packets.
struct blocked_job : wired_job {
  explicit blocked_job(setting_values settings = {})
      : wired_job{capabilities{}, std::move(settings)} {
    catch_up(ranks[1], ranks[0]);
    network->pause(true);
    finish(ranks[0].send(1, 99, bytes{}));
  }

  blocked_job(const blocked_job&) = delete;
  blocked_job& operator=(const blocked_job&) = delete;
  ~blocked_job() { network->pause(false); }

  /// Tries sends until one is refused, and checks that exactly the earlier ones arrive. Returns
  /// their number, and the refusal's reason.
  std::pair<std::uint64_t, retry_reason> flood(std::size_t size) const {
    for (std::uint64_t taken = 0;; ++taken) {
      const bytes data = pattern(size, taken);
      const attempt tried = ranks[0].try_send(1, 0, data);
      if (tried.outcome == post_outcome::done)
        continue;
      network->pause(false);
      for (std::uint64_t i = 0; i < taken; ++i)
        CHECK(same(ranks[1].recv_new(0, 0).take(), pattern(size, i)));
      catch_up(ranks[0], ranks[1]);
      CHECK(failure_of(ranks[1].probe(0, 0, {.deadline = 0s})).code() == errc::timed_out);
      return {taken, tried.reason};
    }
  }
};

setting_values patient(setting_values settings) {
  settings.emplace("ofi_lock_mode", "0");
  return settings;
}

using result = std::pair<std::uint64_t, retry_reason>;

TEST_CASE("net_max_sends and net_send_reserved_pct: that many tried sends wait, less the reserve") {
  CHECK(blocked_job{patient({{"net_max_sends", "64"}})}.flood(8) ==
        result{48, retry_reason::no_room});
  CHECK(blocked_job{patient({{"net_max_sends", "10"}, {"net_send_reserved_pct", "50%"}})}.flood(
            8) == result{5, retry_reason::no_room});
}

TEST_CASE("max_inject_size: a tried send that is longer waits in a packet, while there is one") {
  const setting_values few{{"npackets", "3"}, {"max_inject_size", "100"}, {"net_max_sends", "8"}};
  CHECK(blocked_job{patient(few)}.flood(100) == result{6, retry_reason::no_room});
  CHECK(blocked_job{patient(few)}.flood(101) == result{3, retry_reason::no_packet});
}

TEST_CASE("alloc_default_packet_pool: without it a lane has no packets") {
  const blocked_job job{patient({{"alloc_default_packet_pool", "off"}})};
  CHECK_FALSE(job.ranks.lane_of(0).pool());
  CHECK(job.flood(1000) == result{0, retry_reason::no_packet});
}

TEST_CASE("an ordinary send joins the backlog, and a tried one does not pass it") {
  const blocked_job job{patient({})};
  request ordinary = job.ranks[0].send(1, 1, pattern(8));
  CHECK(job.flood(8) == result{0, retry_reason::backlog});
  finish(ordinary);
}

TEST_CASE("each try form is done or posted, and throws what is wrong") {
  const job ranks{2, {patient({})}};
  const group& from = ranks[0];
  auto memory = ranks.nodes[1].allocate<std::uint64_t>(2);
  const region exposed = ranks[1].expose(memory);
  const region_key key = exposed.key();
  const counter heard{ranks.lane_of(1)};
  ranks[1].on_active("count", heard);
  ranks[1].on_rpc("drop", [](rpc&) {});
  const bytes big = pattern(large);
  std::uint64_t word = 5;

  const auto posted = [](attempt tried) {
    CHECK(tried.outcome == post_outcome::posted);
    return std::move(tried.pending);
  };
  // The first use of a handler or a region needs the peer's answer, which may be quick.
  finish(from.try_send_active(1, "count", 0, value(word)).pending);
  finish(from.try_put(key, 0, value(word)).pending);
  finish(from.try_send_rpc(1, "drop", 0, value(word), big).pending);
  CHECK(from.try_send_active(1, "count", 0, value(word)).outcome == post_outcome::done);
  CHECK(from.try_put(key, 8, value(word)).outcome == post_outcome::done);
  CHECK(from.try_flush(1).outcome == post_outcome::done);
  CHECK(from.try_fetch_add(key, 0, 1).pending.take() == 5);
  CHECK(from.try_compare_swap(key, 0, 6, 9).pending.take() == 6);
  CHECK(from.try_get(key, 0, value(word)).outcome == post_outcome::done);
  CHECK(word == 9);
  heard.wait(2, patience);

  bytes in(large);
  request sent = posted(from.try_send(1, 1, big));
  request received = posted(ranks[1].try_recv(0, 2, value(word)));
  wait_all(from.send(1, 2, std::vector{3UL}), received, ranks[1].recv(0, 1, in), sent);
  finish(from.send(1, 3, std::vector{4UL}));
  catch_up(from, ranks[1]);
  CHECK(ranks[1].try_recv(0, 3, value(word)).outcome == post_outcome::done);
  CHECK(word == 4);
  CHECK(thrown_by([&] { finish(from.try_send(2, 0, big).pending); }).code() == errc::invalid_rank);
  CHECK(thrown_by([&] { finish(from.try_put(key, 9, value(word)).pending); }).code() ==
        errc::out_of_bounds);
}

TEST_CASE("tried active messages are refused once a slow handler's window is full") {
  const job ranks{2, {patient({{"credit", "0"}, {"net_max_sends", "4"}})}};
  const completion_queue queue{ranks.lane_of(1),
                               {{"cq_type", "array_atomic"}, {"cq_default_length", "1"}}};
  ranks[1].on_active("slow", queue);
  const bytes data = pattern(1000);
  finish(ranks[0].send_active(1, "slow", 0, data));
  std::vector<request> taken;
  attempt tried;
  while ((tried = ranks[0].try_send_active(1, "slow", taken.size() + 1, data)))
    taken.push_back(std::move(tried.pending));
  CHECK(tried.reason == retry_reason::no_room);
  CHECK(taken.size() < 300);
  for (std::uint64_t tag = 0; tag <= taken.size(); ++tag)
    REQUIRE(queue.pop(patience).result.tag == tag);
  wait_all(taken);
}

TEST_CASE("ofi_lock_mode: only the calls that it names give up on a lane that is held") {
  for (const int mode : {1, 2, 4}) {
    const job ranks{1, {{{"ofi_lock_mode", std::to_string(mode)}}}};
    stall stalled{ranks[0], ranks[0]};
    bytes none;
    const auto start = [](auto call) { return std::async(std::launch::async, call); };
    std::map<int, std::future<bool>> gave_up;
    gave_up[1] = start([&] { return ranks[0].try_send(0, 0, none).reason == retry_reason::lock; });
    gave_up[2] = start([&] {
      attempt tried = ranks[0].try_recv(0, 1, none);
      tried.pending.start_cancel();
      return tried.reason == retry_reason::lock;
    });
    gave_up[4] = start([&] { return !ranks.lane_of(0).progress(); });
    CHECK(gave_up[mode].get());
    for (const auto& [bit, answer] : gave_up)
      CHECK((bit == mode || answer.wait_for(10ms) == std::future_status::timeout));
    stalled.release();
  }
}

TEST_CASE("a handler's try does not wait for another lane, whatever ofi_lock_mode says") {
  const job ranks{1, {patient({})}};
  const lane side{ranks.nodes[0], "side"};
  const std::array<group, 2> on{ranks[0], ranks[0].on(side)};
  std::latch inside{2};
  std::latch tried{2};
  std::array<std::promise<retry_reason>, 2> reasons;
  for (const std::size_t i : {0U, 1U}) {
    on.at(i).on_active("cross", [&, i](const active_message&) {
      inside.arrive_and_wait();
      const bytes none;
      const retry_reason reason = on.at(1 - i).try_send(0, 0, none).reason;
      side.progress();
      tried.arrive_and_wait();
      reasons.at(i).set_value(reason);
    });
    on.at(i).send_active(0, "cross", 0, bytes{}).detach();
  }
  for (auto& each : reasons)
    CHECK(each.get_future().get() == retry_reason::lock);
}

} // namespace
} // namespace troupe::test
