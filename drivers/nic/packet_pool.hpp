#pragma once

#include <list>
#include <memory>
#include <vector>

#include "drivers/nic/nic.hpp"

namespace troupe::drivers {

/// Memory of the driver's own that a NIC may send from and receive into.
class packet_memory {
public:
  /// Throws `std::system_error`.
  packet_memory(nic& endpoint, std::size_t bytes)
      : memory_{new std::byte[bytes]}, registered_{endpoint.register_memory({memory_.get(), bytes},
                                                                            memory_use::packets)} {}

  std::span<std::byte> slot(std::size_t index, std::size_t bytes) const noexcept {
    return {&memory_[index * bytes], bytes};
  }

  const region* registered() const noexcept { return registered_.get(); }

private:
  std::unique_ptr<std::byte[]> memory_; // NOLINT(modernize-avoid-c-arrays): a vector would fill it.
  std::unique_ptr<region> registered_;
};

/// The packets of one NIC. Each is the `work` that sends or receives it.
class packet_pool {
public:
  /// A power of two. Locked memory is scarce, and elsewhere only the pages in use cost anything.
  static constexpr std::size_t slot_bytes(const nic::limits& limits) noexcept {
    return limits.locks ? 16 << 10 : 128 << 10;
  }

  static constexpr std::size_t sends = 64;

  /// Throws `std::system_error`.
  packet_pool(nic& endpoint, const nic::limits& limits)
      : nic_{endpoint}, slot_{slot_bytes(limits)}, sending_{endpoint, sends, slot_} {
    for (work& each : sending_.packets)
      give_back(each);
  }

  /// Makes `count` more packets to receive into. Throws `std::system_error`.
  std::span<work> add_receives(std::size_t count) {
    const std::span<work> added = receiving_.emplace_back(nic_, count, slot_).packets;
    receives_ += count;
    return added;
  }

  std::size_t receives() const noexcept { return receives_; }

  /// All that are for sending, in use or not.
  std::span<work> for_sending() noexcept { return sending_.packets; }

  bool empty() const noexcept { return free_.empty(); }
  bool is_plentiful() const noexcept { return free_.size() > sends / 2; }

  /// The packet that was used last, which is the likeliest to be in a cache.
  work& take() noexcept {
    work& taken = *free_.back();
    free_.pop_back();
    return taken;
  }

  void give_back(work& packet) {
    packet.what = work::type::send;
    packet.memory = {packet.memory.data(), slot_};
    free_.push_back(&packet);
  }

private:
  struct batch {
    batch(nic& endpoint, std::size_t count, std::size_t slot)
        : memory{endpoint, count * slot}, packets(count) {
      for (std::size_t i = 0; i < count; ++i)
        packets[i] = {.memory = memory.slot(i, slot), .registered = memory.registered()};
    }

    packet_memory memory;
    std::vector<work> packets;
  };

  nic& nic_;
  std::size_t slot_;
  batch sending_;
  std::list<batch> receiving_;
  std::size_t receives_ = 0;
  std::vector<work*> free_;
};

} // namespace troupe::drivers
