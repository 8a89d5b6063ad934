// Which rails carry a link. Both ends work this out from the same facts, and so agree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/driver.hpp>

namespace troupe::protocols {

/// One end of a possible rail.
struct rail_end {
  std::string name; ///< `driver`, or `driver:device`.
  rail_traits traits = {};
  std::uint64_t packet_bytes = 0;
  bool large_only = false; ///< It declares `trk_rdv`.
  bool measured = false;   ///< Its figures come from a calibration.
  bool needs_probe = false;
  bool needs_waking = false; ///< It has nothing to sleep on. A joint end has the peer's value.
  /// Its place among its node's equal NICs. Each rank of a host starts the count at another.
  std::uint8_t preference = 0;
};

/// The part of a rail's name before the colon.
constexpr std::string_view driver_of(std::string_view rail) noexcept {
  return rail.substr(0, rail.find(':'));
}

/// Two IP addresses, or two interfaces, between which a connection has succeeded.
struct ip_route {
  std::string mine;
  std::string theirs;
  bool is_outgoing = false; ///< This end has dialled it. The other may be unable to.

  bool joins(const std::string& from, const std::string& to) const noexcept {
    return mine == from && theirs == to;
  }

  bool operator==(const ip_route&) const = default;
};

/// Two ends that have met.
struct rail {
  std::size_t mine; ///< Positions among the ends of each node.
  std::size_t theirs;
  std::string their_name;
  rail_end joint; ///< What both ends can do, under this end's name.
  bool carries_large = true;
  std::string their_address = {};
  bool dials = false; ///< Whether this is the end that connects, if the driver needs a socket.
};

/// How a probe of two ends has turned out.
struct probe_result {
  /// Stands for every end of one node, when the other node's end cannot even be opened.
  static constexpr std::size_t any = ~std::size_t{0};

  std::size_t mine;
  std::size_t theirs;
  std::string failure = {}; ///< Empty if it has passed.
};

struct link_plan {
  struct refusal {
    std::string name;
    std::string why;
    bool has_failed = false; ///< It was chosen, and did not work.

    bool operator==(const refusal&) const = default;
  };

  std::vector<rail> rails = {}; ///< The first carries the small track. Empty if no ends meet.
  std::vector<refusal> passed_over = {};
  /// The ends that could carry the link alone. The peer lists their partners in the same order.
  std::vector<std::string> alternatives = {};

  /// Whether an end called `name` is among the rails. A NIC has an end for each of its addresses.
  bool uses(std::string_view name) const noexcept;
};

/// What a plan follows from. Exactly one of the two nodes `leads`, which breaks ties. On
/// `one_host`, ends with the same address meet without a route.
struct link_facts {
  std::span<const rail_end> mine;
  std::span<const rail_end> theirs;
  std::span<const ip_route> routes = {};
  bool one_host = false;
  bool leads = false;
  std::span<const probe_result> probes = {};
  bool probes_more = true; ///< Otherwise, ends that need a probe and have had none are left out.
};

link_plan plan_link(const link_facts& facts);

} // namespace troupe::protocols
