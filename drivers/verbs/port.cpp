#include "drivers/verbs/port.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "drivers/ip/address.hpp"

namespace troupe::drivers::verbs {
namespace {

ip_address address_of(const ibv_gid_entry& entry) noexcept {
  return std::bit_cast<ip_address>(entry.gid);
}

/// Speeds from XDR on are in a field that only newer headers have.
template <class State>
std::uint32_t speed_of(const State& state) noexcept {
  if constexpr (requires { state.active_speed_ex; })
    if (state.active_speed_ex != 0)
      return state.active_speed_ex;
  return state.active_speed;
}

/// Both fields have one bit set. The speeds are SDR to XDR, less their coding.
std::uint64_t bandwidth_of(const ibv_port_attr& state) noexcept {
  constexpr std::array<std::uint64_t, 5> lanes{1, 4, 8, 12, 2};
  constexpr std::array<std::uint64_t, 9> gigabits{2, 4, 8, 10, 14, 25, 50, 100, 200};
  const auto pick = [](const auto& table, std::uint32_t bit) {
    return bit != 0
               ? table[std::min(static_cast<std::size_t>(std::countr_zero(bit)), table.size() - 1)]
               : table.front();
  };
  return pick(lanes, state.active_width) * pick(gigabits, speed_of(state)) * 125'000'000;
}

} // namespace

rail_traits port::describe() const {
  rail_traits traits{.latency = verbs_latency_of(device_name),
                     .bandwidth = bandwidth_of(state),
                     .reads = device.orig_attr.max_qp_rd_atom > 0,
                     .writes = true,
                     .immediate = true,
                     .device = device_name};
  if (gid.gid_type == IBV_GID_TYPE_IB) {
    traits.fabric = crosses_subnets ? "routed InfiniBand"
                                    : fmt::format("InfiniBand subnet {:016x}",
                                                  be64toh(gid.gid.global.subnet_prefix));
    if (partition != default_partition)
      traits.fabric += fmt::format(", partition {:#06x}", partition);
  } else if (gid.gid_type == IBV_GID_TYPE_ROCE_V1) {
    traits.fabric = "RoCE v1";
  } else if (address_of(gid).is_link_local()) {
    traits.fabric = "link-local RoCE v2";
  } else {
    traits.fabric = "RoCE v2";
    traits.address = address_of(gid).text();
  }
  return traits;
}

bool port::pages_on_demand() const noexcept {
  constexpr std::uint32_t needed =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
  return (device.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0 &&
         (device.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
}

std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table,
                                        std::optional<int> wanted) {
  const auto reach = [](const ibv_gid_entry& entry) {
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V2)
      return std::tuple{true, true, true, entry.gid_index};
    return std::tuple{false, address_of(entry).is_link_local(), !address_of(entry).is_v4(),
                      entry.gid_index};
  };
  const auto found =
      wanted.value_or(-1) >= 0
          ? std::ranges::find(table, static_cast<std::uint32_t>(*wanted), &ibv_gid_entry::gid_index)
          : std::ranges::min_element(table, {}, reach);
  return found != table.end() ? std::optional{*found} : std::nullopt;
}

std::optional<std::uint16_t> choose_partition(std::span<const std::uint16_t> table,
                                              std::optional<int> wanted) noexcept {
  constexpr std::uint16_t full_member = 0x8000;
  for (const std::uint16_t membership : {full_member, std::uint16_t{0}})
    for (std::size_t index = 0; index < table.size(); ++index)
      if (const int number = table[index] & default_partition;
          number != 0 && (table[index] & full_member) == membership &&
          number == (wanted.value_or(number) & default_partition))
        return static_cast<std::uint16_t>(index);
  return std::nullopt;
}

std::optional<ibv_advise_mr_advice> advice_for(std::string_view strategy, bool writable) noexcept {
  if (strategy == "none")
    return std::nullopt;
  if (strategy == "prefetch_no_fault")
    return IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;
  return strategy == "prefetch_write" && writable ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
                                                  : IBV_ADVISE_MR_ADVICE_PREFETCH;
}

} // namespace troupe::drivers::verbs
