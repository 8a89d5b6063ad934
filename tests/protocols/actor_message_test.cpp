#include <cstring>

#include <doctest/doctest.h>

#include "protocols/actor_message.hpp"
#include "protocols/byte_stream.hpp"

namespace troupe::protocols {
namespace {

std::vector<std::byte> message_with_a_handle() {
  std::vector<std::byte> bytes;
  put(bytes, message_header{message_kind::message, sender_form::listed, 35, 7, 0});
  put(bytes, std::uint16_t{0xabcd});
  const std::array<std::byte, 3> node{};
  list_handle(bytes, {8, 9, peer_id{10}, node});
  return bytes;
}

TEST_CASE("an actor message has the bytes of wire version 1, and is read back") {
  const std::vector<std::byte> bytes = message_with_a_handle();
  const std::array<std::uint8_t, 16> start{2, 0, 2, 0, 35, 0, 0, 0, 7};
  CHECK(std::memcmp(bytes.data(), start.data(), start.size()) == 0);
  message_view view;
  REQUIRE(read_actor_message(bytes, view));
  CHECK(view.content.size() == 2);
  REQUIRE(view.handles.size() == 1);
  CHECK(view.handles[0].number == 8);
  CHECK(view.handles[0].actor == 9);
  CHECK(view.handles[0].home == peer_id{10});
  CHECK(view.handles[0].node.size() == 3);
}

TEST_CASE(
    "an actor message that is cut short, of no known kind, or with a broken table is refused") {
  const std::vector<std::byte> whole = message_with_a_handle();
  message_view view;
  for (std::size_t size = 0; size < whole.size() - 2; ++size)
    CHECK_FALSE(read_actor_message(std::span{whole}.first(size), view));
  for (const auto& [offset, value] :
       {std::pair{0U, 0}, {0U, 13}, {2U, 3}, {4U, 0}, {4U, 38}, {50U, 4}}) {
    std::vector<std::byte> bytes = whole;
    bytes.at(offset) = static_cast<std::byte>(value);
    CHECK_FALSE(read_actor_message(bytes, view));
  }
}

} // namespace
} // namespace troupe::protocols
