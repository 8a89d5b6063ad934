#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "drivers/control/channel.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/peer.hpp"
#include "protocols/rma/header.hpp"

namespace troupe::drivers {

/// The longest name of a rail, of a fabric, or of an address.
inline constexpr std::size_t max_name_bytes = 64;

/// The most rails that a node may have.
inline constexpr std::size_t max_offers = 64;

/// The most routes that two nodes tell each other.
inline constexpr std::size_t max_routes = 256;

/// Lets a peer attach sockets to one link.
using socket_token = std::array<unsigned char, 16>;

/// What a node tells a peer so that their drivers can connect. If they choose rails that need a
/// probe, further ones follow: one for each step of the trial, with an offer for each of its rails.
struct endpoint_address {
  struct offer {
    protocols::rail_end end;
    std::vector<std::byte> bytes = {};
    std::vector<descriptor> descriptors = {};
    std::string failure = {}; ///< In place of the bytes.
  };

  std::vector<offer> offers = {};
  std::vector<protocols::ip_route> routes = {};
  std::uint64_t credit = 0;
  protocols::lane_key lane{};
  protocols::brief_format brief = {};
  socket_token token = {};
  std::uint64_t step = 0; ///< Numbers the endpoint addresses of one link, from 0.

  /// Sends all its frames, and returns the first failure.
  std::error_code send(const channel& over) const;

  /// Adds an `offer`, `route` or `endpoint` frame, and returns whether that was the last.
  /// Throws `std::runtime_error`.
  bool add(frame& part);
};

/// Why no endpoint address could carry `end`; empty if one can.
std::string fault_in(const protocols::rail_end& end);

} // namespace troupe::drivers
