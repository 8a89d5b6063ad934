#include "protocols/profile.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

const profile one_rail{{"ofi:eth0", {5200ns, 3'000'000'000}}};

TEST_CASE("a profile of version 1 reads and writes as it always has") {
  constexpr std::string_view stored = R"({
  "version": 1,
  "rails": {
    "ofi:eth0": {
      "latency_ns": 5200,
      "bytes_per_second": 3000000000
    }
  }
}
)";
  CHECK(parse_profile(stored) == one_rail);
  CHECK(format_profile(one_rail) == stored);
}

TEST_CASE("a profile means the same after an editor has been at it") {
  CHECK(parse_profile("\xef\xbb\xbf{\"Rails\": {\" OFI:eth0 \": {\r\n // by hand\r\n"
                      "\"Latency_NS\": 5200.0, \"bytes_per_second\": 3e9}}, \"VERSION\": 1}\r\n") ==
        one_rail);
}

TEST_CASE("a bad profile is refused with the reason") {
  for (const auto& [text, reason] :
       {std::pair{"", "not JSON"},
        {"[1]", "needs a number \"version\""},
        {R"({"version": 2, "rails": {}})", "it has version 2, but this Troupe reads version 1"},
        {R"({"version": 1, "rails": {"a": 3}})", "latency_ns of the rail \"a\""},
        {R"({"version": 1, "rails": {"a": {"latency_ns": 1, "bytes_per_second": 0}}})",
         "bytes_per_second of the rail \"a\" must be a number from 1"}})
    CHECK_THROWS_WITH(parse_profile(text), doctest::Contains(reason));
}

} // namespace
} // namespace troupe::protocols
