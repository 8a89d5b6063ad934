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

  reading take() { return reader.take(taken, elsewhere); }

  std::array<std::uint64_t, 512> words{};
  std::atomic<std::uint64_t> consumed = 0;
  drivers::ring_writer writer{std::as_writable_bytes(std::span{words}), consumed};
  drivers::ring_reader reader{std::as_writable_bytes(std::span{words}), consumed};
  std::span<const std::byte> taken;
  drivers::pooled_packet elsewhere{};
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
    } else if (both.take() == reading::packet) {
      REQUIRE(same(both.taken, expected.at(0)));
      expected.pop_front();
      both.reader.release();
    } else {
      REQUIRE(expected.empty());
    }
  }
  CHECK(refusals > 0);
}

TEST_CASE("a ring keeps its order as it grows, even when it is full") {
  constexpr std::size_t first = 512;
  constexpr std::size_t largest = 16 << 10;
  std::vector<std::uint64_t> words(drivers::ring_end::span_of(first, largest) / 8);
  const auto memory = std::as_writable_bytes(std::span{words}).first(first);
  std::atomic<std::uint64_t> consumed = 0;
  drivers::ring_writer writer{memory, consumed, largest};
  drivers::ring_reader reader{memory, consumed, largest};
  std::uint64_t sent = 0;
  for (;; writer.grow()) {
    for (send_window window; (window = writer.lend(8)).size != 0; ++sent) {
      std::memcpy(window.packet(), &sent, 8);
      writer.send(8);
    }
    if (writer.size() == largest)
      break;
  }
  CHECK(sent > largest / drivers::ring_end::slot_bytes);
  std::span<const std::byte> taken;
  drivers::pooled_packet elsewhere{};
  for (std::uint64_t expected = 0; expected < sent; ++expected) {
    REQUIRE(reader.take(taken, elsewhere) == reading::packet);
    REQUIRE(std::memcmp(taken.data(), &expected, 8) == 0);
  }
  CHECK(reader.take(taken, elsewhere) == reading::nothing);
}

TEST_CASE("packets built in one window may all be sent afterwards") {
  ring both;
  send_window window = both.writer.lend(100);
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    std::ranges::copy(pattern(100, seed), window.take(100).begin());
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    both.writer.send(100);
    REQUIRE(both.take() == reading::packet);
    CHECK(same(both.taken, pattern(100, seed)));
  }
}

TEST_CASE("an old payload that looks like the next frame is not taken for one") {
  ring both;
  // The payload's second slot holds the header that a frame there would have on the next lap.
  bytes forged(sizeof both.words / 2 - 8);
  const std::uint64_t header = ((sizeof both.words + 32) | 1) << 32;
  std::memcpy(&forged[24], &header, sizeof header);
  for (const bytes& packet : {forged, pattern(forged.size()), pattern(8)}) {
    REQUIRE(both.send(packet));
    REQUIRE(both.take() == reading::packet);
    both.reader.release();
  }
  CHECK(both.take() == reading::nothing);
}

TEST_CASE("a scribbled ring never leads outside its memory") {
  ring both;
  REQUIRE(both.send(pattern(8)));
  both.words[0] |= 0x7fff'0000;
  CHECK(both.take() == reading::corrupt);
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
