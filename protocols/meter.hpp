// How an actor counts its traffic, and how the counts of many add up.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include <troupe/counters.hpp>

#include "protocols/cost_model.hpp"
#include "protocols/peer.hpp"

namespace troupe::protocols {

/// Both directions of one protocol on one rail.
struct meter {
  amount sent;
  amount received;
};

inline void count(amount& total, std::uint64_t bytes, bool ends_message = true) noexcept {
  total.messages += ends_message ? 1 : 0;
  total.bytes += bytes;
}

class meter_by_protocol {
public:
  /// Traffic of no protocol goes to a meter that nobody reads, which spares its caller a branch.
  meter& operator[](std::optional<protocol_kind> kind) noexcept {
    return kind ? meters_[static_cast<std::size_t>(*kind)] : meters_.back();
  }

private:
  std::array<meter, static_cast<std::size_t>(protocol_kind::direct_access) + 2> meters_;
};

using amount_by_rail = std::array<amount, max_rails>;

/// Counts a payload's bytes on the rails that share it, and the message on the first of those.
void count(amount_by_rail& totals, std::span<const rail> rails, std::uint64_t bytes) noexcept;

class counter_sheet {
public:
  void add(peer_id with, const std::string& driver, protocol_kind protocol, const meter& counts);

  /// In the order of peer, driver and protocol.
  std::vector<traffic_counter> rows(peer_id self, const membership& universe) const;

private:
  std::map<std::tuple<peer_id, std::string, protocol_kind>, meter> sums_;
};

} // namespace troupe::protocols
