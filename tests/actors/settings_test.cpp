#include <algorithm>

#include <troupe/settings.hpp>

#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("describe_settings shows the values that a node would have, and refuses bad ones") {
  const std::vector<setting_description> all = describe_settings({{"collective_driver", "none"}});
  const auto found = std::ranges::find(all, "collective_driver", &setting_description::name);
  REQUIRE(found != all.end());
  CHECK(found->value == "none");
  CHECK(std::ranges::count(all, "", &setting_description::meaning) == 0);
  CHECK(thrown_by([] {
          describe_settings({{"eager_limit", "plenty"}});
        }).code() == errc::invalid_setting);
  CHECK(thrown_by([] {
          describe_settings({{"eagre_limit", "4k"}});
        }).code() == errc::invalid_setting);
}

} // namespace
} // namespace troupe::test
