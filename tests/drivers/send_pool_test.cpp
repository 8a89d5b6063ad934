#include <deque>
#include <random>
#include <thread>

#include <doctest/doctest.h>

#include "drivers/shm/send_pool.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

using drivers::send_pool;

/// One track's packets in a pool, and the peer that reads them.
struct pool_user {
  bool send(send_pool& pool, std::size_t size) {
    const std::span<std::byte> memory = pool.lend(share, size, size);
    if (memory.empty())
      return false;
    std::ranges::fill(memory.first(size), static_cast<std::byte>(++sent + salt));
    pool.commit(share, size, sent);
    unread.emplace_back(memory.first(size));
    return true;
  }

  void read() {
    const auto expected = static_cast<std::byte>(++consumed + salt);
    REQUIRE((unread.front().front() == expected && unread.front().back() == expected));
    unread.pop_front();
  }

  std::uint64_t salt = 0;
  std::uint64_t sent = 0;
  std::atomic<std::uint64_t> consumed = 0;
  send_pool::share share{consumed};
  std::deque<std::span<const std::byte>> unread;
};

TEST_CASE("a pool keeps each packet until its peer has read it") {
  send_pool pool{256 << 10};
  std::array<pool_user, 5> users;
  std::mt19937 random{4};
  for (pool_user& each : users)
    each.salt = random();
  int refusals = 0;
  for (int step = 0; step < 20'000; ++step) {
    pool_user& user = users.at(random() % users.size());
    if (random() % 2 == 0)
      refusals += user.send(pool, 1 + random() % send_pool::longest_packet) ? 0 : 1;
    else if (!user.unread.empty())
      user.read();
  }
  CHECK(refusals > 0);
  CHECK(refusals < 9000);
}

TEST_CASE("peers that never read cannot keep a pool from serving another") {
  send_pool pool{256 << 10};
  std::array<pool_user, 24> deaf;
  for (pool_user& each : deaf)
    while (each.send(pool, send_pool::longest_packet))
      ;
  pool_user keen;
  for (int stalls = 0; keen.sent < 100;) {
    if (keen.send(pool, send_pool::longest_packet)) {
      keen.read();
    } else {
      REQUIRE(++stalls < 10);
      pool.relieve();
      std::this_thread::sleep_for(send_pool::stall_time);
    }
  }
  for (pool_user& each : deaf)
    while (!each.unread.empty())
      each.read();
}

} // namespace
} // namespace troupe::test
