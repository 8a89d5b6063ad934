#include "protocols/rma/access.hpp"

#include <fmt/format.h>

namespace troupe::protocols {

fault refused_access(errc why, std::uint64_t offset, std::uint64_t size) {
  if (why == errc::out_of_bounds)
    return {why,
            fmt::format("from offset {} it reaches outside the region's {} bytes", offset, size)};
  if (why == errc::misaligned)
    return {why, fmt::format("the word at offset {} is not aligned to its size", offset)};
  if (why == errc::not_permitted)
    return {why, "the region's rights do not allow it; an atomic needs both, and one block of "
                 "host memory, and only a copy reaches a file or objects"};
  return {why, "the key names no region on this lane; it is wrong, or has been released"};
}

fault failed_at_target(errc why, int rank) {
  if (why == errc::peer_lost)
    return {why, fmt::format("rank {} is closing, and has dropped a payload", rank), rank};
  return {why,
          fmt::format("an access has failed at rank {}: {}", rank, make_error_code(why).message()),
          rank};
}

} // namespace troupe::protocols
