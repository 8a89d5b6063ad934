#include <array>

#include "protocols/copies/view_checks.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a view must fit its memory and its type, and be aligned for a reduction") {
  alignas(8) std::array<std::byte, 72> memory{};
  copies::end view{.form = {8, 0, {{4, 16}}}};
  const auto code_for = [&](std::size_t offset, std::uint64_t size, bool reduces) {
    const auto why = check_view(view, {&memory.at(offset), size}, reduces, peer{3});
    return why ? why->code : errc{};
  };
  CHECK(code_for(0, 56, true) == errc{});
  CHECK(code_for(0, 55, false) == errc::out_of_bounds);
  CHECK(code_for(1, 56, false) == errc{});
  CHECK(code_for(1, 56, true) == errc::misaligned);
  view.has_objects = true;
  CHECK(code_for(0, 56, false) == errc::mismatch);
}

TEST_CASE("the ends of a copy overlap only if their elements share a byte") {
  std::array<std::byte, 128> memory{};
  const copies::end every_other{.form = {8, 0, {{4, 16}}}};
  const copies::order copy{.from = every_other, .to = every_other};
  const auto overlaps_at = [&](std::size_t from, std::size_t to) {
    return ends_overlap(copy, {&memory.at(from), 56}, {&memory.at(to), 56});
  };
  CHECK(overlaps_at(0, 0));
  CHECK(overlaps_at(0, 55));
  CHECK(overlaps_at(7, 0));
  CHECK_FALSE(overlaps_at(8, 0));
  CHECK_FALSE(overlaps_at(0, 56));
}

} // namespace
} // namespace troupe::test
