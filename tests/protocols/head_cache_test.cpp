#include <random>

#include <doctest/doctest.h>

#include "protocols/head_cache.hpp"

namespace troupe::protocols {
namespace {

struct two_head_caches {
  /// Returns the bytes that `head` takes.
  std::size_t carry(const message_head& head) {
    std::array<std::byte, head_cache::most_bytes> memory{};
    std::span<const std::byte> packet{memory.data(), sender.write(memory.data(), head)};
    const std::size_t size = packet.size();
    std::optional<message_head> read;
    if (const auto word = read_body<std::uint64_t>(packet); head_cache::is_repeat(word))
      read = receiver.read(word);
    else if (item whole{}; read_item(packet, whole))
      read = receiver.read(whole);
    REQUIRE((read && read->name == head.name && read->count == head.count));
    REQUIRE(read->body == head.body);
    return size;
  }

  head_cache sender;
  head_cache receiver;
};

TEST_CASE_FIXTURE(two_head_caches, "a head that differs only in its count takes one word") {
  CHECK(carry({7, 0xffff'fffe, {}}) == head_cache::most_bytes);
  CHECK(carry({7, 0xffff'ffff, {}}) == 8);
  CHECK(carry({7, 0x1'0000'0000, {}}) == head_cache::most_bytes);
  CHECK(carry({7, 0x1'0000'0009, {}}) == 8);
}

TEST_CASE_FIXTURE(two_head_caches, "heads arrive whole, however they displace each other") {
  std::mt19937_64 random{2};
  int repeats = 0;
  for (int step = 0; step < 5000; ++step) {
    message_head head{random() % 4, random() % 2 << 32 | random() % 99, {}};
    head.body.bytes.back() = random() % 4;
    repeats += carry(head) == 8 ? 1 : 0;
  }
  CHECK(repeats > 500);
}

} // namespace
} // namespace troupe::protocols
