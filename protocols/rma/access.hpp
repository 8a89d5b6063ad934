#pragma once

#include <cstdint>

#include "protocols/fault.hpp"

namespace troupe::protocols {

/// The fault of an access at `offset` of a region of `size` bytes.
[[gnu::cold, gnu::noinline]] fault refused_access(errc why, std::uint64_t offset,
                                                  std::uint64_t size);

/// The fault of a get or a flush that the target at `rank` has answered with `why`.
fault failed_at_target(errc why, int rank);

} // namespace troupe::protocols
