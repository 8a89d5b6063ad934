#pragma once

#include <algorithm>
#include <optional>

#include "actors/runtime/access.hpp"
#include "drivers/memory/packet_free_list.hpp"

namespace troupe::detail {

/// A buffer of `bytes`, which must fit a packet. Returns nothing if all packets are in use.
inline std::optional<buffer> take_packet(packet_free_list& from, std::size_t bytes) {
  std::shared_ptr<std::byte> packet = from.take(bytes);
  return packet ? std::optional{access::make_buffer(std::move(packet), bytes)} : std::nullopt;
}

/// A copy of `bytes`: in a packet of `free_list` if one is free and fits, or else on the heap.
inline buffer copy_of(std::span<const std::byte> bytes, packet_free_list* free_list = nullptr) {
  if (bytes.empty())
    return {};
  const bool fits = free_list != nullptr && bytes.size() <= free_list->packet_bytes();
  auto copy = fits ? take_packet(*free_list, bytes.size()) : std::nullopt;
  if (!copy)
    copy.emplace(bytes.size());
  std::ranges::copy(bytes, copy->begin());
  return std::move(*copy);
}

} // namespace troupe::detail
