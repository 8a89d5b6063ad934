#include <algorithm>
#include <vector>

#include "protocols/copy.hpp"
#include "protocols/wire.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a packet's copy moves just its bytes, at any length and alignment") {
  constexpr std::size_t margin = 128;
  constexpr std::size_t edge = protocols::longest_vector_copy;
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{13}, edge, edge + 1, edge + 63,
                                  protocols::max_packet_bytes, protocols::max_packet_bytes + 1}) {
    std::vector<std::byte> from(bytes + margin);
    std::ranges::generate(from, [at = 0]() mutable { return static_cast<std::byte>(++at % 251); });
    for (std::size_t shift = 0; shift <= 64; ++shift) {
      const std::byte* const source = &from[shift * 7 % 64];
      std::vector<std::byte> expected(bytes + margin, std::byte{0xff});
      std::vector<std::byte> cached = expected;
      std::vector<std::byte> uncached = expected;
      std::copy_n(source, bytes, &expected[shift]);
      protocols::copy_bytes(&cached[shift], source, bytes);
      protocols::copy_uncached(&uncached[shift], {source, bytes});
      CHECK((cached == expected));
      CHECK((uncached == expected));
    }
  }
}

} // namespace
} // namespace troupe::test
