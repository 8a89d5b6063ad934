#include "protocols/meter.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a payload that rails share counts as one message, with each byte on its rail") {
  std::vector<protocols::rail> rails(2);
  rails[0].joint.traits.bandwidth = rails[1].joint.traits.bandwidth = 1'000'000'000;
  protocols::amount_by_rail totals{};
  protocols::count(totals, rails, 1 << 26);
  CHECK(totals[0] == amount{1, 1 << 25});
  CHECK(totals[1] == amount{0, 1 << 25});
}

TEST_CASE("Prometheus's text has each metric's rows together, and escapes a driver's name") {
  const std::vector<traffic_counter> rows{
      {peer{1}, peer{0xab}, 3, "shm", protocol_kind::eager, {1, 2}, {3, 4}},
      {peer{1}, peer{0xcd}, {}, "a\"b\\c\nd", protocol_kind::direct_access, {5, 6}, {7, 8}}};
  const std::string text = to_prometheus(rows);
  CHECK_HAS(text, R"(# TYPE troupe_sent_bytes_total counter
troupe_sent_bytes_total{node="0000000000000001",peer="00000000000000ab",rank="3",driver="shm",protocol="eager"} 2
troupe_sent_bytes_total{node="0000000000000001",peer="00000000000000cd",rank="",driver="a\"b\\c\nd",protocol="direct_access"} 6
# HELP troupe_received_messages_total )");
  CHECK(text.ends_with("} 8\n"));
}

} // namespace
} // namespace troupe::test
