// Survivors, failed drivers and limits, within one process.

#include <sys/mman.h>

#include <fstream>

#include "drivers/shm/inbox.hpp"
#include "tests/support/job.hpp"
#include "tests/support/test_driver.hpp"

namespace troupe::test {
namespace {

TEST_CASE("survivors agree on a group, and on the last collective that all of them completed") {
  job ranks{4};
  for (int call = 0; call < 2; ++call)
    wait_all(ranks[0].barrier(), ranks[1].barrier(), ranks[2].barrier(), ranks[3].barrier());
  ranks.nodes[0].close();
  // Rank 3 is not the root and waits for nobody, so its third call succeeds.
  finish(ranks[3].waitall(1));
  std::array shrinks{ranks[3].shrink(), ranks[1].shrink(), ranks[2].shrink()};
  std::vector<owning_request<std::vector<int>>> sums;
  for (auto& each : shrinks) {
    finish(each);
    const survivors left = each.take();
    CHECK(left.lost == std::vector{0});
    CHECK(left.last_completed == 2);
    sums.push_back(left.ranks.allreduce(std::vector{1 << left.ranks.rank()}, sum, {patience}));
  }
  for (auto& each : sums)
    CHECK(each.take()[0] == 7);
  CHECK(ranks[2].shrink().take().ranks.rank() == 1);
  CHECK_HAS(failure_of(ranks[2].barrier()).what(), "has called shrink on this group");
}

TEST_CASE("a shrink frees the ranks that wait in a later collective, and waits for all") {
  const job ranks{3};
  CHECK(failure_of(ranks[0].shrink({1ms})).code() == errc::timed_out);
  std::array barriers{ranks[1].barrier(), ranks[2].barrier()};
  for (request& each : barriers)
    CHECK_HAS(failure_of(each).what(), "rank 0 has called shrink on this group");
  auto first = ranks[1].shrink();
  catch_up(ranks[1], ranks[0]);
  CHECK(!first.test());
  CHECK(ranks[2].shrink({patience}).take().ranks.size() == 3);
  CHECK(ranks[0].shrink({patience}).take().last_completed == 0);
}

TEST_CASE("a driver that throws loses its own peers, and the other drivers go on") {
  for (const bool in_poll : {false, true}) {
    CAPTURE(in_poll);
    const auto network = std::make_shared<test_network>(capabilities{});
    const job ranks{3, network->options()};
    check_transfer(ranks[0], ranks[1], large);
    request waiting = ranks[1].recv(0, 0, bytes{});
    network->make_throw(in_poll);
    const error failure = failure_of(ranks[0].send(1, 1, bytes(8), {.synchronous = true}));
    CHECK(failure.code() == errc::peer_lost);
    CHECK_HAS(failure.what(), "driver test has failed: as the test has asked");
    CHECK(failure_of(waiting).code() == errc::peer_lost);
    check_transfer(ranks[0], ranks[2], large);
    check_transfer(ranks[0], ranks[0], large);
  }
}

TEST_CASE("a scribbled ring ends its link, and no other") {
  const job ranks{3};
  // A ring that has never had a packet is not polled.
  check_transfer(ranks[0], ranks[1], 8);
  check_transfer(ranks[1], ranks[0], 8);
  request waiting = ranks[1].recv(0, 0, bytes{});
  std::ifstream maps{"/proc/self/maps"};
  std::string line;
  while (std::getline(maps, line) && line.find("troupe-inbox") == std::string::npos) {
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* const theirs = reinterpret_cast<void*>(std::stoull(line, nullptr, 16));
  // A second mapping, since the engine unmaps its own as soon as it notices.
  const std::size_t length = 4096;
  void* const mine = ::mremap(theirs, 0, length, MREMAP_MAYMOVE);
  REQUIRE(mine != MAP_FAILED);
  auto* const words = static_cast<std::uint64_t*>(mine) +
                      (drivers::inbox::header_bytes + drivers::inbox::large_ring) / 8;
  // Wherever the reader is, it finds the right stamp and an impossible length.
  for (std::uint64_t frame = 0; frame < 64; ++frame)
    std::atomic_ref{words[4 * frame]} = (32 * frame | 1) << 32 | 0x7fff'ffff;
  ::munmap(mine, length);
  ranks.lane_of(0).progress();
  CHECK(failure_of(waiting).code() == errc::peer_lost);
  check_transfer(ranks[0], ranks[2], large);
  check_transfer(ranks[2], ranks[1], large);
}

TEST_CASE("what is longer than max_message_memory is refused by that name") {
  const job ranks{3, {{{"max_message_memory", "1 MiB"}}}};
  request sent = ranks[0].multicast({1, 2}, 0, bytes(large), {.tree = "chain"});
  const error relayed = failure_of(ranks[2].recv(0, 0, bytes(large)));
  CHECK(relayed.code() == errc::limit_exceeded);
  CHECK_HAS(relayed.what(), "max_message_memory of rank 1");
  ranks[1].on_active("long", [](const active_message& /*message*/) { FAIL("it was taken"); });
  CHECK_HAS(failure_of(ranks[0].send_active(1, "long", 0, bytes(large))).what(),
            "max_message_memory");
}

} // namespace
} // namespace troupe::test
