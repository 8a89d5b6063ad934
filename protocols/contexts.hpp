// The contexts of services' own tagged messages. A new service takes the next even number.
//
// The other contexts cannot meet these in practice. The world's is 0, and other groups' are even
// 64-bit hashes. Those of collectives and copies are odd, and a stream's has bit 62 set.
#pragma once

#include <cstdint>

namespace troupe::protocols {

inline constexpr std::uint64_t attachment_context = 2; ///< The buffers of actors' messages.
inline constexpr std::uint64_t payload_context = 4;    ///< Long puts and active messages.
inline constexpr std::uint64_t result_context = 6;     ///< Long gets.
inline constexpr std::uint64_t relay_context = 8;      ///< The segments of multicasts.

} // namespace troupe::protocols
