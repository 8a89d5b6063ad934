#include <deque>
#include <random>

#include <doctest/doctest.h>

#include "drivers/shm/distance.hpp"
#include "drivers/shm/ring.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

using reading = drivers::ring_reader::outcome;

struct ring {
  bool send(const bytes& packet) {
    const send_window window = writer.lend(packet.size());
    if (!window.fits(packet.size()) || window.size == 0)
      return false;
    std::ranges::copy(packet, window.packet());
    writer.send(packet.size());
    return true;
  }

  std::array<std::uint64_t, 512> words{};
  std::atomic<std::uint64_t> consumed = 0;
  drivers::ring_writer writer{std::as_writable_bytes(std::span{words}), consumed};
  drivers::ring_reader reader{std::as_writable_bytes(std::span{words}), consumed};
  std::span<const std::byte> taken;
};

TEST_CASE("a ring gives its packets in order, through filling, wrapping and warming") {
  ring both;
  std::mt19937 random{3};
  std::deque<bytes> expected;
  int refusals = 0;
  for (int step = 0; step < 30'000; ++step) {
    if (const auto choice = random() % 8; choice == 0) {
      both.writer.warm();
    } else if (choice < 5) {
      const bytes packet = pattern(random() % (1U << random() % 11), random());
      both.send(packet) ? expected.push_back(packet) : void(++refusals);
    } else if (both.reader.take(both.taken) == reading::packet) {
      REQUIRE(same(both.taken, expected.at(0)));
      expected.pop_front();
      both.reader.release();
    } else {
      REQUIRE(expected.empty());
    }
  }
  CHECK(refusals > 0);
}

TEST_CASE("packets built in one window may all be sent afterwards") {
  ring both;
  send_window window = both.writer.lend(100);
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    std::ranges::copy(pattern(100, seed), window.take(100).begin());
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    both.writer.send(100);
    REQUIRE(both.reader.take(both.taken) == reading::packet);
    CHECK(same(both.taken, pattern(100, seed)));
  }
}

TEST_CASE("an old payload that looks like the next frame is not taken for one") {
  ring both;
  // Its second line holds the header that a frame there would have on the next lap.
  bytes forged(sizeof both.words - 8);
  const std::uint64_t header = (0x8000'0000 | (sizeof both.words + 64) / 64) << 32;
  std::memcpy(&forged[56], &header, sizeof header);
  for (const bytes& packet : {forged, pattern(8)}) {
    REQUIRE(both.send(packet));
    REQUIRE(both.reader.take(both.taken) == reading::packet);
    both.reader.release();
  }
  CHECK(both.reader.take(both.taken) == reading::nothing);
}

TEST_CASE("a scribbled ring never leads outside its memory") {
  ring both;
  REQUIRE(both.send(pattern(8)));
  both.words[0] |= 0x7fff'0000;
  CHECK(both.reader.take(both.taken) == reading::corrupt);
  both.consumed = 1ULL << 40;
  CHECK(both.writer.lend(8).size == 0);
}

TEST_CASE("the detour begins and ends only after several measurements agree") {
  drivers::distance_probe probe{};
  drivers::distance_gauge gauge{probe, std::nullopt};
  for (const bool far : {true, false}) {
    for (int i = 0; i < 8; ++i) {
      CHECK(gauge.far() != far);
      gauge.count(far);
    }
    CHECK(gauge.far() == far);
  }
}

} // namespace
} // namespace troupe::test
