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

struct port {
  std::shared_ptr<ibv_context> context;
  std::string device_name;
  ibv_device_attr_ex device;
  std::uint8_t number;
  ibv_port_attr state;
  ibv_gid_entry gid;
  bool routed; ///< Packets carry the GID: always on RoCE, and on InfiniBand if a setting asks.

  rail_traits describe() const;

  /// Whether reliable connections can read and write memory that is paged on demand.
  bool pages_on_demand() const noexcept;
};

/// The entry with the `wanted` index; or else the first on InfiniBand, and on RoCE the one that
/// reaches furthest: version 2 with IPv4, with IPv6, link-local, and then version 1.
std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table,
                                        std::optional<int> wanted);

/// The advice for memory that is paged on demand, under the `ibv_prefetch_strategy` setting.
std::optional<ibv_advise_mr_advice> advice_for(std::string_view strategy, bool writable) noexcept;

std::unique_ptr<nic> make_endpoint(port where, const protocols::settings& settings);

} // namespace troupe::drivers::verbs
