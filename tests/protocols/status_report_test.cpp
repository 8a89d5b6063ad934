#include "protocols/report.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a member's report is refused if a count is negative, a fraction or too large") {
  protocols::node_report sent{};
  sent.clients = 7;
  const std::string text = protocols::format_reports({sent});
  REQUIRE(protocols::parse_reports(text).at(0).clients == 7);
  const std::size_t place = text.find('7');
  for (const char* number : {"-1", "0.5", "4e47", "18446744073709551616"})
    CHECK_THROWS_WITH(protocols::parse_reports(std::string{text}.replace(place, 1, number)),
                      doctest::Contains("is no count"));
}

} // namespace
} // namespace troupe::test
