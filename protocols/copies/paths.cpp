#include "protocols/copies/paths.hpp"

#include <algorithm>

namespace troupe::copies {

std::vector<selector> selector::among(std::span<const memory_id> memories, bool with_buffers) {
  std::vector<selector> masks;
  for (const memory_id& each : memories) {
    auto mask = std::ranges::find(masks, each.node, &selector::node);
    if (mask == masks.end())
      mask = masks.insert(mask, {.by = type::memory_bitmask, .node = each.node});
    mask->ends.at(static_cast<std::size_t>(each.kind)) |= 1U << each.index;
    if (with_buffers)
      mask->buffers = mask->ends;
  }
  return masks;
}

bool selector::selects(const stop& place, peer channel_node) const noexcept {
  if (by == type::specific_memory || !place.memory)
    return by == type::specific_memory && place.memory == memory;
  const memory_id& it = *place.memory;
  switch (by) {
  case type::local_kind:
    return it.kind == kind && it.node == channel_node;
  case type::global_kind:
    return it.kind == kind;
  case type::local_rdma:
    return it.kind == memory_kind::registered && it.node == channel_node;
  case type::remote_rdma:
    return it.kind == memory_kind::registered && it.node != channel_node;
  default:
    return it.node == node &&
           ((place.is_buffer ? buffers : ends)[static_cast<std::size_t>(it.kind)] >> it.index &
            1U) != 0;
  }
}

path_family channel::add(const std::vector<selector>& from, const std::vector<selector>& to,
                         transfer_kind transfer) {
  const std::size_t first = paths.size();
  for (const selector& source : from)
    for (const selector& destination : to)
      paths.push_back({source, destination, transfer});
  return path_family{std::span{paths}.subspan(first)};
}

std::string_view name_of(channel_kind kind) noexcept {
  constexpr std::array<std::string_view, 7> names{"memcpy",  "fill", "reduce", "shm",
                                                  "network", "gpu",  "file"};
  return names[static_cast<std::size_t>(kind)];
}

std::string_view name_of(transfer_kind kind) noexcept {
  constexpr std::array<std::string_view, 11> names{"copy", "fill",   "reduce",   "send",
                                                   "rdma", "upload", "download", "peer",
                                                   "ipc",  "read",   "write"};
  return names[static_cast<std::size_t>(kind)];
}

} // namespace troupe::copies
