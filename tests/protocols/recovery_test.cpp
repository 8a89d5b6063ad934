// The failure detector's ring, and the survivors' agreement, each among many plain state machines.

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>

#include "protocols/agreement.hpp"
#include "protocols/failure_detector.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

/// Failure detectors whose probes are answered at once, unless their target is silent. A loss
/// spreads at once.
struct watched_ring {
  explicit watched_ring(std::uint64_t count) : size{count} {
    for (std::uint64_t each = 0; each < size; ++each)
      all.emplace_back(peer_id{each});
  }

  /// Returns the most probes that a node has sent.
  std::size_t tick() {
    std::size_t most = 0;
    for (std::uint64_t self = 0; self < size; ++self) {
      if (silent.contains(peer_id{self}))
        continue;
      failure_detector::orders given = all[self].tick();
      lost.insert(given.overdue.begin(), given.overdue.end());
      const auto after = [&](peer_id from) {
        auto next = static_cast<std::uint64_t>(from);
        do
          next = (next + 1) % size;
        while (lost.contains(peer_id{next}));
        return next != self ? std::optional{peer_id{next}} : std::nullopt;
      };
      std::ranges::copy(all[self].mend(after), std::back_inserter(given.probe));
      for (const peer_id each : given.probe)
        if (!silent.contains(each))
          all[self].hear(each);
      most = std::max(most, given.probe.size());
    }
    return most;
  }

  std::uint64_t size;
  std::vector<failure_detector> all = {};
  std::set<peer_id> silent = {};
  std::set<peer_id> lost = {};
};

TEST_CASE(
    "a node probes two peers whatever the size of its cluster, and suspects none that answers") {
  for (const std::uint64_t size : {3U, 1024U}) {
    watched_ring ring{size};
    for (int tick = 0; tick < 20; ++tick)
      CHECK(ring.tick() == 2);
    CHECK(ring.lost.empty());
  }
}

TEST_CASE("a silent peer is lost after a whole timeout, and a whole host of them in a few more") {
  watched_ring ring{200};
  ring.tick();
  for (std::uint64_t each = 50; each < 114; ++each)
    ring.silent.insert(peer_id{each});
  for (int tick = 0; tick < failure_detector::ticks_per_timeout; ++tick)
    ring.tick();
  CHECK(ring.lost.empty());
  ring.tick();
  CHECK(ring.lost.contains(peer_id{50}));
  for (int tick = 0; tick < 3 * (failure_detector::ticks_per_timeout + 1); ++tick)
    ring.tick();
  CHECK(ring.lost == ring.silent);
  for (int tick = 0; tick < 3; ++tick)
    ring.tick();
  CHECK(ring.tick() == 2);
}

TEST_CASE("ranges of failed collectives merge, and give the last call outside them") {
  gaps failed;
  failed.add(9, gaps::endless);
  failed.add(3, 4);
  CHECK(failed.completed() == 9);
  failed.add(7, 9);
  CHECK(failed.completed() == 7);
  failed.add(4, 7);
  CHECK(failed.completed() == 3);
  gaps many;
  for (std::uint64_t each = 0; each < 1000; each += 2)
    many.add(each, each + 1);
  CHECK(many.all().size() == 64);
  CHECK(many.completed() == 998);
}

/// Ranks whose messages arrive in any order, but keep it in each direction.
struct agreeing_ranks {
  explicit agreeing_ranks(int size) {
    for (int rank = 0; rank < size; ++rank) {
      agreement::message own{agreement::message::purpose::report};
      own.failed.add(static_cast<std::uint64_t>(10 - rank), gaps::endless);
      all.emplace_back(rank, size, own);
    }
  }

  void send() {
    for (int rank = 0; agreement & each : all) {
      for (auto& [to, sent] : each.take_outgoing())
        if (!dead.contains(rank))
          wires[{rank, to}].emplace_back(std::move(sent));
      ++rank;
    }
  }

  /// The victim's last messages may be lost.
  void kill(int victim, std::mt19937_64& random) {
    if (victim >= std::ssize(all) || !dead.insert(victim).second)
      return;
    for (int to = 0; to < std::ssize(all); ++to) {
      auto& wire = wires[{victim, to}];
      wire.resize(random() % (wire.size() + 1));
      wire.emplace_back();
    }
  }

  /// Returns false if nothing is on its way.
  bool deliver(std::mt19937_64& random) {
    std::erase_if(wires, [](const auto& each) { return each.second.empty(); });
    if (wires.empty())
      return false;
    auto& [ends, wire] = *std::next(wires.begin(), static_cast<int>(random() % wires.size()));
    agreement& receiver = all[static_cast<std::size_t>(ends.second)];
    wire.front() ? receiver.receive(ends.first, *wire.front()) : receiver.lose(ends.first);
    wire.pop_front();
    return true;
  }

  std::vector<agreement> all;
  /// An empty entry stands for the sender's death.
  std::map<std::pair<int, int>, std::deque<std::optional<agreement::message>>> wires;
  std::set<int> dead;
};

TEST_CASE("the ranks that survive have one decision, whoever dies after whichever message") {
  std::mt19937_64 random{9};
  for (int round = 0; round < 2000; ++round) {
    CAPTURE(round);
    agreeing_ranks ranks{1 + static_cast<int>(random() % 6)};
    do {
      ranks.send();
      ranks.kill(static_cast<int>(random() % 40), random);
    } while (ranks.deliver(random));
    std::set<std::pair<std::set<int>, std::uint64_t>> decisions;
    for (int rank = 0; const agreement& each : ranks.all) {
      if (ranks.dead.contains(rank++))
        continue;
      REQUIRE(each.decision());
      REQUIRE(std::ranges::includes(ranks.dead, each.decision()->lost));
      REQUIRE(std::cmp_less_equal(each.decision()->failed.completed(), 11 - rank));
      decisions.emplace(each.decision()->lost, each.decision()->failed.completed());
    }
    CHECK(decisions.size() <= 1);
  }
}

} // namespace
} // namespace troupe::protocols
