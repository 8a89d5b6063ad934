// One port of an RDMA device, and the choices that follow from what it reports.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "drivers/nic/nic.hpp"
#include "drivers/verbs/handles.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers::verbs {

inline constexpr std::uint16_t default_partition = 0x7fff;

struct port {
  std::shared_ptr<ibv_context> context; ///< Its own, so that no other port takes its events.
  std::string device_name;
  ibv_device_attr_ex device;
  std::uint8_t number;
  ibv_port_attr state;
  ibv_gid_entry gid;
  /// Packets carry the GID: always on RoCE, and on InfiniBand if the port or a setting asks.
  bool routed;
  bool crosses_subnets = false;
  std::uint16_t partition_index = 0;
  std::uint16_t partition = default_partition; ///< Without the bit for full members.

  rail_traits describe() const;

  /// Whether reliable connections can read and write memory that is paged on demand.
  bool pages_on_demand() const noexcept;
};

/// The entry with the `wanted` index; or else the first on InfiniBand, and on RoCE the one that
/// reaches furthest: version 2 with IPv4, with IPv6, link-local, and then version 1.
std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table,
                                        std::optional<int> wanted);

/// The place in `table` of the partition `wanted`, or else of the first that has this port as a
/// full member. Two limited members cannot talk to each other.
std::optional<std::uint16_t> choose_partition(std::span<const std::uint16_t> table,
                                              std::optional<int> wanted) noexcept;

/// The advice for memory that is paged on demand, under the `ibv_prefetch_strategy` setting.
std::optional<ibv_advise_mr_advice> advice_for(std::string_view strategy, bool writable) noexcept;

/// With `reaches_gpu`, it tries to register a GPU's memory for messages too.
std::unique_ptr<nic> make_endpoint(port where, const protocols::settings& settings,
                                   bool reaches_gpu);

} // namespace troupe::drivers::verbs
