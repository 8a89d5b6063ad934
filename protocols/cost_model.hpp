// Choices from the rails' cost model, in which a transfer takes latency + bytes / bandwidth.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "protocols/link_plan.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// Below this, a rendezvous costs more in instructions than the copies do, on any rail.
inline constexpr std::uint64_t least_eager = 16 << 10;

/// The longest eager message on a rail. Without a `setting`, it is where the two extra copies cost
/// as much as the three extra packets of a rendezvous.
std::uint64_t eager_limit(const rail_end& on, std::optional<std::uint64_t> setting) noexcept;

/// How many of a payload's bytes each rail takes, in the rails' order.
using shares = std::array<std::uint64_t, max_rails>;

/// Divides `bytes` so that the rails finish together. No rail gets a piece too short to be useful.
shares split(std::span<const rail> rails, std::uint64_t bytes) noexcept;

} // namespace troupe::protocols
