#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "drivers/nic/packet_pool.hpp"

namespace troupe::drivers {

/// Registered buffers for the reads and writes whose own memory is not registered. A link holds at
/// most a quarter of them, so that a silent peer cannot starve the other links.
class bounce_pool {
public:
  /// Registering so little would cost more than the copy.
  static constexpr std::size_t short_bytes = 256;

  static constexpr std::size_t bytes(const nic::limits& limits) noexcept {
    return longs * packet_pool::slot_bytes(limits) + shorts * short_bytes;
  }

  /// Throws `std::system_error`.
  bounce_pool(nic& endpoint, const nic::limits& limits) : memory_{endpoint, bytes(limits)} {
    const std::size_t long_bytes = packet_pool::slot_bytes(limits);
    for (std::size_t i = 0; i < longs; ++i)
      long_.free.push_back(memory_.slot(i, long_bytes));
    for (std::size_t i = 0; i < shorts; ++i)
      short_.free.push_back(memory_.slot(longs * long_bytes / short_bytes + i, short_bytes));
  }

  const region* registered() const noexcept { return memory_.registered(); }

  /// A buffer for a transfer of `bytes`; empty if `link` must wait. It may be shorter than `bytes`.
  std::span<std::byte> take(link_id link, std::uint64_t bytes) {
    size_class& from = class_of(bytes);
    if (from.free.empty() || from.held[link] == from.share)
      return {};
    ++from.held[link];
    const std::span<std::byte> taken = from.free.back();
    from.free.pop_back();
    return taken;
  }

  void give_back(link_id link, std::span<std::byte> buffer) {
    size_class& to = class_of(buffer.size());
    to.free.push_back(buffer);
    if (--to.held[link] == 0)
      to.held.erase(link);
  }

private:
  static constexpr std::size_t shorts = 256;
  static constexpr std::size_t longs = 4;

  struct size_class {
    std::size_t share;
    std::vector<std::span<std::byte>> free = {};
    absl::flat_hash_map<link_id, std::size_t> held = {};
  };

  size_class& class_of(std::uint64_t bytes) noexcept {
    return bytes <= short_bytes ? short_ : long_;
  }

  packet_memory memory_;
  size_class short_{shorts / 4};
  size_class long_{longs / 4};
};

} // namespace troupe::drivers
