#include <array>

#include <doctest/doctest.h>

#include "protocols/rendezvous.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {
namespace {

bool parses(const item_header& header, std::size_t packet_bytes) {
  std::vector<std::byte> memory(std::max(packet_bytes, sizeof header));
  write_header(memory.data(), header);
  auto packet = std::span<const std::byte>{memory}.first(packet_bytes);
  item parsed{};
  return read_item(packet, parsed);
}

TEST_CASE("an item has the bytes of wire version 6") {
  static_assert(wire_version == 6);
  std::array<std::uint8_t, 40> written{};
  write_item(reinterpret_cast<std::byte*>(written.data()), item_kind::failure, 0x0102, 0x0304,
             failure_notice{4, 7});
  CHECK(written == std::array<std::uint8_t, 40>{3, 0, 0, 0, 16, 0, 0, 0, 2, 1, 0, 0, 0, 0,
                                                0, 0, 4, 3, 0,  0, 0, 0, 0, 0, 4, 0, 0, 0,
                                                0, 0, 0, 0, 7,  0, 0, 0, 0, 0, 0, 0});
}

TEST_CASE("an item that is cut short, unknown or of the wrong length is refused") {
  CHECK(parses({item_kind::eager, 5, 0, 0}, 32));
  CHECK(parses({item_kind::credit, 0, 0, 0}, 24));
  CHECK_FALSE(parses({item_kind::eager, 0, 0, 0}, 23));
  CHECK_FALSE(parses({item_kind::eager, 9, 0, 0}, 32));
  CHECK_FALSE(parses({item_kind::eager, 0xffff'ffff, 0, 0}, 64));
  CHECK_FALSE(parses({item_kind::eager, 70'000, 0, 0}, 80'000));
  CHECK(parses({item_kind::rts, 24, 0, 0}, 64));
  CHECK_FALSE(parses({item_kind::rts, 48, 0, 0}, 128));
  CHECK_FALSE(parses({item_kind::rts, 8, 0, 0}, 64));
  CHECK_FALSE(parses({item_kind::cts, 8, 0, 0}, 64));
  CHECK_FALSE(parses({item_kind::offer, 16, 0, 0}, 64));
  CHECK(parses({control_kind{service_id{3}, true, 16}.encode(), 16, 0, 0}, 64));
  CHECK_FALSE(parses({control_kind{service_id{3}, true, 16}.encode(), 8, 0, 0}, 64));
  CHECK_FALSE(parses({item_kind{0}, 0, 0, 0}, 24));
  CHECK_FALSE(parses({item_kind{19}, 0, 0, 0}, 24));
}

TEST_CASE("a rendezvous accepts only the answers that its peer may give") {
  announced_sends sends;
  queued send;
  const std::uint64_t id = sends.add(send, 100, 0b10);
  const control_item one_of_two{item_kind::cts, id, 2};
  CHECK_FALSE(sends.settle({item_kind::done, id + 1, 1}));
  CHECK_FALSE(sends.settle({item_kind::done, id, 0}));
  CHECK_FALSE(sends.settle({item_kind::done, id, max_rails + 2}));
  CHECK_FALSE(sends.settle({item_kind::withdrawn, id}));
  for (const cts& bad : {cts{0, 101, 0, 0, {}},
                         {~0ULL, 2, 0, 0, {}},
                         {0, 0, 0, 0, {}},
                         {0, 1, 0, 1, {}},
                         {0, 1, 99, 0, {}}})
    CHECK(sends.accept_cts(one_of_two, bad) == nullptr);
  CHECK(sends.withdraw(send));
  CHECK_FALSE(sends.withdraw(send));

  using action = announced_sends::decision::action;
  CHECK(sends.accept_cts(one_of_two, {60, 40, 1, 1, {}}) == &send);
  CHECK_FALSE(sends.settle({item_kind::withdrawn, id}));
  CHECK_FALSE(sends.settle({item_kind::done, id, 3}));
  CHECK(sends.settle({item_kind::done, id, 2}).value().what == action::wait);
  CHECK_FALSE(sends.settle({item_kind::done, id, 2}));
  CHECK(sends.piece_sent(id).value().what == action::succeed);
  CHECK(sends.size() == 0);
}

TEST_CASE("normalisation replaces the zeros that stand for defaults") {
  constexpr auto unlimited = ~std::uint64_t{0};
  const capabilities plain = normalised({.max_iovecs = 9});
  CHECK(plain.max_msg_size == unlimited);
  CHECK(plain.max_iovecs == 1);
  CHECK(plain.max_pkt_sends == 1);
  CHECK(plain.max_pkt_recvs == 1);
  CHECK(normalised({.supports_iovec = true}).max_iovecs == unlimited);
  CHECK_FALSE(normalised({.supports_iovec = true, .max_iovecs = 1}).supports_iovec);
  CHECK(normalised({.max_msg_size = 100, .max_pkt_sends = 3}).max_pkt_sends == 3);
}

} // namespace
} // namespace troupe::protocols
