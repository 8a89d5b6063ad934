// Remote memory.

#include <atomic>
#include <future>
#include <numeric>

#include "tests/support/nic_job.hpp"
#include "tests/support/pages.hpp"
#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

using memory_test = std::function<void(const job& ranks, int last, std::span<std::byte> memory)>;

/// Runs `body` with memory of the last rank: the engine's, and the application's.
void on_every_memory(std::size_t size, const memory_test& body) {
  in_every_job([&](const job& ranks, int last) {
    shared_array<std::byte> allocated = ranks.nodes.back().allocate(size + 24);
    body(ranks, last, std::span{allocated}.subspan(24));
    bytes plain(size);
    body(ranks, last, plain);
  });
}

region_key passed(const group& from, const group& to, const region_key& key) {
  region_key arrived;
  request received = to.recv(from.rank(), 5, value(arrived));
  finish(from.send(to.rank(), 5, value(key)));
  finish(received);
  return arrived;
}

TEST_SUITE_BEGIN("drivers");

TEST_CASE("on every driver a signal or a flush implies that a put is visible, at any size") {
  on_every_memory(large + 7, [](const job& ranks, int last, std::span<std::byte> memory) {
    const region exposed = ranks[last].expose(memory);
    const region_key key = passed(ranks[last], ranks[0], exposed.key());
    const std::string name = std::to_string(key.secret);
    const completion_queue signals{ranks.lane_of(last)};
    ranks[last].on_active(name, signals);
    for (const std::size_t size : {0UL, 1UL, 8UL, 257UL, 4096UL, 16385UL, medium, 65537UL, large}) {
      CAPTURE(size);
      request put = ranks[0].put(key, 7, pattern(size, 1), {.signal = name, .tag = size + 1});
      const status signalled = signals.pop(patience).result;
      CHECK(same(memory.subspan(7, size), pattern(size, 1)));
      CHECK(signalled.tag == size + 1);
      CHECK(signalled.bytes == size);
      finish(put);

      put = ranks[0].put(key, 3, pattern(size, 2));
      finish(size % 2 == 0 ? ranks[0].flush(last) : ranks[0].flush());
      CHECK(put.test());
      CHECK(same(memory.subspan(3, size), pattern(size, 2)));

      auto got = ranks[0].get(key, 3, bytes(size), {.signal = name});
      CHECK(signals.pop(patience).result.bytes == size);
      // The signal says that the owner may reuse the memory.
      std::ranges::fill(memory.subspan(3, size), std::byte{});
      CHECK(same(got.take(), pattern(size, 2)));
    }
  });
}

TEST_CASE("on every driver a put and a get take layouts") {
  on_every_memory(80'000, [](const job& ranks, int last, std::span<std::byte> memory) {
    const region exposed = ranks[last].expose(memory);
    for (const std::size_t count : {10U, 10'000U}) {
      std::vector<std::uint64_t> spread(2 * count);
      std::iota(spread.begin(), spread.end(), 0);
      finish(ranks[0].put(exposed.key(), 0, strided(spread, {{count, 2}})));
      finish(ranks[0].flush(last));
      finish(ranks[0].get(exposed.key(), 0, strided(std::span{spread}.subspan(1), {{count, 2}})));
      CHECK(spread[1] == 0);
      CHECK(spread.back() == 2 * count - 2);
    }
  });
}

TEST_CASE("on every driver atomics from the owner and a peer at once lose no update") {
  on_every_memory(16, [](const job& ranks, int last, std::span<std::byte> memory) {
    constexpr std::uint64_t rounds = 50;
    const region exposed = ranks[last].expose(memory);
    const auto work = [key = exposed.key()](const group& from) {
      std::uint64_t found = 0;
      for (std::uint64_t i = 0, guess = 0; i < rounds; ++i) {
        found += from.fetch_add(key, 0, 1).take();
        for (std::uint64_t seen = 0;
             (seen = from.compare_swap(key, 8, guess, guess + 1).take()) != guess;)
          guess = seen;
      }
      return found;
    };
    auto other = std::async(std::launch::async, work, ranks[last]);
    const std::uint64_t mine = work(ranks[0]);
    CHECK(mine + other.get() == rounds * (2 * rounds - 1));
    CHECK(ranks[0].get(exposed.key(), 0, std::vector<std::uint64_t>(2)).take() ==
          std::vector{2 * rounds, 2 * rounds});
  });
}

TEST_CASE("on every driver a bad access fails at the caller, and harms neither target nor link") {
  on_every_memory(64, [](const job& ranks, int last, std::span<std::byte> memory) {
    const group& from = ranks[0];
    const region whole = ranks[last].expose(memory);
    const region readable = ranks[last].expose(memory, rights::read);
    const region writable = ranks[last].expose(memory, rights::write);
    const region odd = ranks[last].expose(memory.subspan(4, 32));
    region released = ranks[last].expose(memory);
    const region_key stale = released.key();
    finish(from.get(stale, 0, bytes(8)));
    finish(released.release());
    region_key wrong = whole.key();
    ++wrong.secret;
    region_key stretched = whole.key();
    stretched.bytes = 1000;
    region_key promoted = readable.key();
    promoted.terms = whole.key().terms;

    const auto code_of = [](request pending) { return failure_of(pending).code(); };
    CHECK(code_of(from.put(whole.key(), 57, pattern(8))) == errc::out_of_bounds);
    CHECK(code_of(from.get(whole.key(), ~0UL, bytes(2))) == errc::out_of_bounds);
    CHECK(code_of(from.fetch_add(whole.key(), 64, 1)) == errc::out_of_bounds);
    CHECK(code_of(from.put(stretched, 60, pattern(8))) == errc::out_of_bounds);
    CHECK(code_of(from.put(readable.key(), 0, pattern(8))) == errc::not_permitted);
    CHECK(code_of(from.put(promoted, 0, pattern(8))) == errc::not_permitted);
    CHECK(code_of(from.get(writable.key(), 0, bytes(8))) == errc::not_permitted);
    CHECK(code_of(from.fetch_add(writable.key(), 0, 1)) == errc::not_permitted);
    CHECK(code_of(from.compare_swap(whole.key(), 4, 0, 1)) == errc::misaligned);
    CHECK(code_of(from.fetch_add(odd.key(), 0, 1)) == errc::misaligned);
    CHECK(code_of(from.put(stale, 0, pattern(8))) == errc::invalid_key);
    CHECK(code_of(from.put(wrong, 0, pattern(8))) == errc::invalid_key);
    CHECK(code_of(from.put({}, 0, pattern(8))) == errc::invalid_key);
    CHECK(code_of(from.put(whole.key(), 0, pattern(8), {.signal = "nobody"})) ==
          errc::unknown_name);
    CHECK(from.fetch_add(odd.key(), 4, 0).take() == 0);
    finish(from.flush());
    CHECK(same(memory, bytes(64)));
    check_transfer(from, ranks[last], medium);
  });
}

TEST_CASE("on every driver new pages at an old address give fresh bytes, and refuse the old key") {
  on_every_driver([](const group& from, const group& to) {
    pages memory{1 << 20};
    region exposed = to.expose(memory.memory());
    const region_key old = exposed.key();
    CHECK(same(from.get(old, 0, bytes(1 << 20)).take(), pattern(1 << 20, 1)));
    exposed = {};
    memory.replace(2);
    exposed = to.expose(memory.memory());
    CHECK(same(from.get(exposed.key(), 0, bytes(1 << 20)).take(), pattern(1 << 20, 2)));
    CHECK_HAS(failure_of(from.get(old, 0, bytes(8))).what(), "has been released");
  });
}

TEST_CASE("on every driver nothing is written once a release has completed") {
  on_every_memory(medium, [](const job& ranks, int last, std::span<std::byte> memory) {
    region exposed = ranks[last].expose(memory);
    finish(ranks[0].put(exposed.key(), 0, pattern(8)));
    auto writer = std::async(std::launch::async, [&, key = exposed.key()] {
      std::error_code code;
      for (std::size_t i = 0; !code; ++i)
        ranks[0].put(key, 0, pattern(i % 2 == 0 ? medium : 100)).wait(code);
      return code;
    });
    catch_up(ranks[0], ranks[last]);
    finish(exposed.release());
    std::ranges::fill(memory, std::byte{});
    CHECK(writer.get() == errc::invalid_key);
    finish(ranks[0].flush());
    CHECK(same(memory, bytes(medium)));
  });
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(nic_job, "a NIC reads and writes regions, but is never given an atomic") {
  const job ranks = start();
  bytes memory(medium);
  catch_up(ranks[0], ranks[1]);
  const std::size_t registered = wire.regions;
  region exposed = ranks[1].expose(memory);
  CHECK(ranks[0].fetch_add(exposed.key(), 0, 1).take() == 0);
  CHECK(wire.transfers == 0);
  finish(ranks[0].put(exposed.key(), 8, pattern(8)));
  CHECK(same(ranks[0].get(exposed.key(), 8, bytes(8)).take(), pattern(8)));
  CHECK(wire.transfers == 2);
  CHECK(wire.regions == registered + 1);
  finish(exposed.release());
  catch_up(ranks[0], ranks[1]);
  CHECK(wire.regions == registered);
}

TEST_CASE("a region may be a device's, but then has no atomics") {
  const test_device gpu{address_space::cuda, large + 8};
  const job ranks{2};
  const region exposed = ranks[1].expose(gpu.span(0, large + 8));
  for (const std::size_t size : {std::size_t{100}, large}) {
    finish(ranks[0].put(exposed.key(), 5, pattern(size)));
    finish(ranks[0].flush(1));
    CHECK(same(gpu.content().subspan(5, size), pattern(size)));
    CHECK(same(ranks[0].get(exposed.key(), 5, bytes(size)).take(), pattern(size)));
  }
  CHECK(failure_of(ranks[0].fetch_add(exposed.key(), 0, 1)).code() == errc::not_permitted);
}

TEST_CASE("try_update changes a mapped region in place, and no other") {
  const job ranks{2};
  shared_array<std::byte> allocated = ranks.nodes.back().allocate(100);
  bytes plain(100);
  const region mapped = ranks[1].expose(allocated);
  const region read_only = ranks[1].expose(allocated, rights::read);
  const region unmapped = ranks[1].expose(plain);
  const auto mark = [](std::span<std::byte> memory) noexcept {
    memory.back() = static_cast<std::byte>(memory.size());
    return std::uint64_t{1};
  };
  const auto ever_updates = [&](const region& exposed) {
    bool has_updated = false;
    // The first access asks for the mapping, and a progress thread may hold the lane.
    for (int tries = 0; tries < 100 && !has_updated; ++tries) {
      finish(ranks[0].get(exposed.key(), 0, bytes(1)));
      has_updated = ranks[0].try_update(exposed.key(), mark);
    }
    return has_updated;
  };
  CHECK(!ever_updates(read_only));
  CHECK(!ever_updates(unmapped));
  CHECK(allocated[99] == std::byte{0});
  // Through mailboxes no actor is ever asked to do something at once.
  const char* const delivery = std::getenv("TROUPE_DELIVERY");
  const bool is_direct = delivery == nullptr || std::string_view{delivery} != "mailbox";
  CHECK(ever_updates(mapped) == is_direct);
  CHECK(allocated[99] == std::byte(is_direct ? 100 : 0));
}

TEST_CASE("constant memory can be exposed for reading only") {
  const job ranks{1};
  const bytes memory = pattern(8);
  const region exposed = ranks[0].expose(memory);
  CHECK(same(ranks[0].get(exposed.key(), 0, bytes(8)).take(), memory));
  CHECK(failure_of(ranks[0].put(exposed.key(), 0, memory)).code() == errc::not_permitted);
  CHECK(thrown_by([&] { const region no = ranks[0].expose(memory, rights::write); }).code() ==
        errc::invalid_argument);
}

TEST_CASE("either end can close while a region is in use") {
  for (const int closer : {0, 1}) {
    job ranks{2};
    auto memory = ranks.nodes[1].allocate<std::uint64_t>(1);
    region exposed = ranks[1].expose(memory);
    CHECK(ranks[0].fetch_add(exposed.key(), 0, 5).take() == 0);
    ranks.nodes[static_cast<std::size_t>(closer)].close();
    CHECK(failure_of(ranks[0].fetch_add(exposed.key(), 0, 1)).code() != errc::timed_out);
    finish(exposed.release());
    CHECK(memory[0] == 5);
  }
}

TEST_CASE("a full queue does not hold up a release, though its sender has gone") {
  job ranks{2};
  const completion_queue queue{ranks.lane_of(1),
                               {{"cq_type", "array_atomic"}, {"cq_default_length", "1"}}};
  ranks[1].on_active("slow", queue);
  bytes memory(8);
  std::array exposed{ranks[1].expose(memory), ranks[1].expose(memory)};
  for (const region& each : exposed)
    finish(ranks[0].get(each.key(), 0, bytes(8)));
  for (std::uint64_t tag = 0; tag < 3; ++tag)
    finish(ranks[0].send_active(1, "slow", tag, bytes{}));
  finish(exposed[0].release());
  ranks.nodes[0].close();
  finish(exposed[1].release());
  for (std::uint64_t tag = 0; tag < 3; ++tag)
    CHECK(queue.pop(patience).result.tag == tag);
}

TEST_CASE("a release waits for a put behind a full queue, and no longer") {
  const job ranks{2, {{{"shm_single_copy", "off"}}}};
  const completion_queue queue{ranks.lane_of(1),
                               {{"cq_type", "array_atomic"}, {"cq_default_length", "1"}}};
  ranks[1].on_active("slow", queue);
  bytes memory(8);
  region exposed = ranks[1].expose(memory);
  finish(ranks[0].get(exposed.key(), 0, bytes(8)));
  for (std::uint64_t tag = 0; tag < 3; ++tag) {
    finish(ranks[0].send_active(1, "slow", tag, bytes{}));
    if (tag == 1)
      finish(ranks[0].put(exposed.key(), 0, pattern(8)));
  }
  request released = exposed.release();
  catch_up(ranks[1], ranks[0]);
  catch_up(ranks[0], ranks[1]);
  CHECK_FALSE(released.test());
  CHECK(queue.pop(patience).result.tag == 0);
  finish(released);
  CHECK(memory == pattern(8));
}

TEST_CASE("a flush of every peer can time out, or be cancelled") {
  const job ranks{2};
  bytes memory(8);
  const region exposed = ranks[1].expose(memory);
  const group unanswered = ranks[0].on(lane{ranks.nodes[0], "made at one end"});
  request put = unanswered.put(exposed.key(), 0, bytes(8));
  CHECK(failure_of(unanswered.flush({.deadline = 1ms})).code() == errc::timed_out);
  CHECK(unanswered.flush().cancel());
  const lane other_end{ranks.nodes[1], "made at one end"};
  CHECK(failure_of(put).code() == errc::invalid_key);
}

TEST_CASE("both ends can close while puts and a flush are on their way") {
  for (int round = 0; round < 10; ++round) {
    job ranks{2};
    bytes memory(large);
    const region exposed = ranks[1].expose(memory);
    finish(ranks[0].get(exposed.key(), 0, bytes(8)));
    std::vector<request> pending;
    pending.reserve(22);
    for (int i = 0; i < 20; ++i)
      pending.push_back(ranks[0].put(exposed.key(), 0, pattern(large)));
    pending.push_back(ranks[0].flush(1));
    pending.push_back(ranks[0].flush(1));
    request first = ranks.nodes[1].start_close(patience);
    finish(ranks.nodes[0].start_close(patience));
    finish(first);
    for (request& each : pending)
      CHECK((each.wait_for(patience) &&
             (!each.failure() || each.failure()->code() != errc::timed_out)));
    CHECK(pending[20].failure().has_value() == pending[21].failure().has_value());
  }
}

} // namespace
} // namespace troupe::test
