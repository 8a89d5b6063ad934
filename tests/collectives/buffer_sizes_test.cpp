#include <algorithm>
#include <cstdint>
#include <vector>

#include "collectives/buffer_sizes.hpp"
#include "tests/support/checks.hpp"

namespace troupe::collectives {
namespace {

/// A call by rank 1 of 3, which is no root, with elements of 4 bytes.
given_sizes sizes_at_middle_rank(collective_kind kind, std::uint64_t in, std::uint64_t out) {
  return {.kind = kind,
          .ranks = 3,
          .rank = 1,
          .element_size = 4,
          .input_bytes = in,
          .output_bytes = out};
}

TEST_CASE("an allgather in place reads this rank's block, and needs no offsets") {
  std::vector<std::uint64_t> room;
  given_sizes given = sizes_at_middle_rank(collective_kind::allgather, 24, 24);
  given.has_input = false;
  const used_sizes used = measure(given, room);
  CHECK(used.input_bytes == 8);
  CHECK(used.own_offset == 8);
  CHECK(used.signature_bytes == 8);
  CHECK(room.capacity() == 0);
}

TEST_CASE("only the root's output is checked in a gather") {
  std::vector<std::uint64_t> room;
  given_sizes given = sizes_at_middle_rank(collective_kind::gather, 8, 20);
  CHECK(measure(given, room).output_bytes == 0);
  given.is_root = true;
  CHECK_THROWS_WITH(measure(given, room),
                    "the output has 20 bytes, but 3 ranks with an input of 8 make 24");
}

TEST_CASE("counts become offsets in bytes, and must add up to their buffer") {
  std::vector<std::uint64_t> room;
  const counts each{1, 2, 3};
  given_sizes given = sizes_at_middle_rank(collective_kind::allgatherv, 8, 24);
  given.out_counts = &each;
  const used_sizes used = measure(given, room);
  CHECK(std::ranges::equal(used.output_offsets, std::vector<std::uint64_t>{0, 4, 12, 24}));
  CHECK(used.counts_hash != 0);
  given.output_bytes = 28;
  CHECK_THROWS_WITH(measure(given, room), "the output has 7 elements, but its counts add up to 6");
}

TEST_CASE("a collective's buffers may overlap only at this rank's block") {
  std::vector<std::uint64_t> room;
  constexpr auto kind = collective_kind::allgather;
  const used_sizes used = measure(sizes_at_middle_rank(kind, 8, 24), room);
  CHECK_NOTHROW(check_overlap(kind, used, 108, 100));
  CHECK_NOTHROW(check_overlap(kind, used, 124, 100));
  CHECK_THROWS_AS(check_overlap(kind, used, 100, 100), error);
}

} // namespace
} // namespace troupe::collectives
