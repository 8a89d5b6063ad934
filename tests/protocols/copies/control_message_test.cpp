#include <random>

#include "protocols/copies/channels.hpp"
#include "protocols/copies/control_fields.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

std::vector<copies::control_message> sample_copy_messages() {
  const copies::pattern rows{
      8,
      16,
      {{2, 800}, {5, 8}},
      std::make_shared<const std::vector<std::uint64_t>>(std::vector<std::uint64_t>{7, 3})};
  const copies::end end{{peer{5}, memory_kind::gpu, 1}, copies::lender::region, 99, false, rows};
  const copies::order order{1, peer{4}, end, end, {}, sum, detail::element_type_of<double>};
  const copies::wire_fault why{errc::io_failed, peer{5}, "cannot write"};
  return {
      order,
      copies::withdraw{2},
      copies::ask_paths{},
      copies::paths_told{advert_of(copies::equipment{peer{5}, 2, 2, true, true, 100}), true},
      copies::start{order, {end.memory}, 40, copies::chunk_bytes, copies::shared_block{{}, 1, 2}},
      copies::halt{3},
      copies::landed{4, why, true},
      copies::ended{5, why, {{copies::hop{.latency = 2}}, 3}}};
}

TEST_CASE(
    "each control message of a copy decodes to itself, and none that is cut short or too long") {
  for (const copies::control_message& each : sample_copy_messages()) {
    auto bytes = protocols::encode(each);
    CHECK(protocols::decode<copies::control_message>(bytes).index() == each.index());
    CHECK(protocols::encode(protocols::decode<copies::control_message>(bytes)) == bytes);
    for (std::size_t length = 0; length < bytes.size(); length += 1 + length / 100)
      CHECK_THROWS_AS(protocols::decode<copies::control_message>(std::span{bytes}.first(length)),
                      std::runtime_error);
    bytes.emplace_back();
    CHECK_THROWS_AS(protocols::decode<copies::control_message>(bytes), std::runtime_error);
  }
}

TEST_CASE("a damaged order is refused, or else is one that a copy planner can walk") {
  std::mt19937 random{4};
  const auto clean = protocols::encode(sample_copy_messages().front());
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    auto bytes = clean;
    bytes[1 + random() % (bytes.size() - 1)] = static_cast<std::byte>(random());
    try {
      const auto order = std::get<copies::order>(protocols::decode<copies::control_message>(bytes));
      REQUIRE(order.from->form.has_shape_of(order.to.form));
      REQUIRE(order.to.form.indices->size() == order.to.form.dimensions[0].count);
      REQUIRE(order.to.form.reach());
    } catch (const std::runtime_error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

} // namespace
} // namespace troupe::test
