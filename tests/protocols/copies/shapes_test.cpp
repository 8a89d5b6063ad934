#include <cstdint>
#include <memory>
#include <vector>

#include "protocols/copies/shapes.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a view is laid out in bytes, and refused if it reaches past its memory") {
  const detail::array given{
      .element_size = 4, .first = 1, .dimensions = std::vector<dimension>{{2, 8}, {3, 1}}};
  const copies::pattern form = copies::lay_out(given, {48}, "source");
  CHECK(form.offset == 4);
  CHECK(form.dimensions[0].stride == 32);
  CHECK_THROWS_WITH(copies::lay_out(given, {47}, "source"),
                    "the source reaches byte 48, but its memory has only 47");
}

TEST_CASE("a list of one index is simplified to an offset") {
  copies::pattern form{4, 0, {{1, 40}, {5, 4}}, std::make_shared<std::vector<std::uint64_t>>(1, 3)};
  copies::simplify(form);
  CHECK(form.offset == 120);
  CHECK(form.dimensions.size() == 1);
  CHECK(!form.indices);
}

TEST_CASE("a flat end of a copy takes the other's shape, if they have equally many elements") {
  copies::end flat{.form = {4, 0, {{6, 4}}}};
  copies::end rows{.form = {4, 0, {{2, 64}, {3, 4}}}};
  copies::agree_on_shape(flat, rows);
  CHECK(flat.form.has_shape_of(rows.form));
  CHECK(flat.form.dimensions[0].stride == 12);
  flat.form = {4, 0, {{7, 4}}};
  CHECK_THROWS_WITH(copies::agree_on_shape(flat, rows),
                    "the source has 7 elements, but the destination has 2 x 3");
}

TEST_CASE("a destination may repeat an index only in a reduction, and may never interleave") {
  const copies::pattern twice{4, 0, {{2, 4}}, std::make_shared<std::vector<std::uint64_t>>(2, 3)};
  CHECK_NOTHROW(copies::check_destination(twice, true));
  CHECK_THROWS_AS(copies::check_destination(twice, false), error);
  CHECK_THROWS_AS(copies::check_destination({4, 0, {{2, 8}, {3, 4}}}, true), error);
}

} // namespace
} // namespace troupe::test
