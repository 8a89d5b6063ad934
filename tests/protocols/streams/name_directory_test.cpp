// Which reader gets a writer, and what becomes of writers that come too early or too late.

#include <array>

#include "protocols/streams/name_directory.hpp"
#include "tests/support/checks.hpp"

namespace troupe::streams {
namespace {

constexpr std::uint64_t listed_name = 7;
constexpr std::array listed_writers{peer{1}};

name_directory::routing route_in(name_directory& directory, peer from) {
  return directory.attach(listed_name, {from, writer_bit, 64});
}

TEST_CASE("writers that come early are held in order, and those that ended outlive their node") {
  name_directory directory;
  for (const peer each : {peer{3}, peer{2}, peer{1}})
    CHECK_FALSE(route_in(directory, each).refusal);
  CHECK(directory.hear_end(peer{3}, {control_message::purpose::end, listed_name, writer_bit})
            .empty());
  directory.lose(peer{3});
  directory.lose(peer{2});
  const auto held = directory.add_reader(10, listed_name, true, {});
  REQUIRE(held.size() == 2);
  CHECK((held[0].from == peer{3} && held[0].end));
  CHECK((held[1].from == peer{1} && !held[1].end));
  CHECK(directory.has_open_reader(listed_name));
}

TEST_CASE("a mapped peer attaches once, and its next writer waits for the next reader") {
  name_directory directory;
  directory.add_reader(10, listed_name, false, listed_writers);
  CHECK_FALSE(directory.has_open_reader(listed_name));
  CHECK(route_in(directory, peer{1}).reader == 10U);
  CHECK_FALSE(route_in(directory, peer{1}).reader);
  directory.stop_reader(10);
  CHECK(directory.add_reader(11, listed_name, false, listed_writers).size() == 1);
  CHECK(route_in(directory, peer{1}).reader == 11U);

  const control_message end{control_message::purpose::end, listed_name, writer_bit};
  CHECK(directory.hear_end(peer{1}, end) == std::vector<std::uint64_t>{10, 11});
  directory.remove_reader(10);
  CHECK(directory.hear_end(peer{1}, end) == std::vector<std::uint64_t>{11});
}

TEST_CASE("a writer that has missed its reader is not given to the next reader") {
  name_directory directory;
  directory.add_reader(10, listed_name, false, listed_writers);
  directory.stop_reader(10);
  directory.add_reader(11, listed_name, false, listed_writers);
  CHECK(route_in(directory, peer{1}).refusal == control_message::purpose::leave);
  CHECK(route_in(directory, peer{1}).reader == 11U);
}

TEST_CASE("a node holds a limited number of early writers, and none once it closes") {
  name_directory directory;
  for (std::size_t each = 0; each < max_writers; ++each)
    route_in(directory, peer{each});
  CHECK(route_in(directory, peer{1}).refusal == control_message::purpose::crowded);
  CHECK(directory.close().size() == max_writers);
  CHECK(route_in(directory, peer{1}).refusal == control_message::purpose::leave);
}

} // namespace
} // namespace troupe::streams
