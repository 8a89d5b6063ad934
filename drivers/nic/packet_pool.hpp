#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "drivers/nic/nic.hpp"

namespace troupe::drivers {

/// The packets of one NIC, registered once. Each is the `work` that sends or receives it.
class packet_pool {
public:
  /// A power of two. Locked memory is scarce, and elsewhere only the pages in use cost anything.
  static constexpr std::size_t slot_bytes(const nic::limits& limits) noexcept {
    return limits.locks ? 16 << 10 : 128 << 10;
  }

  static constexpr std::size_t sends = 64;

  /// The pool's size. It has one extra packet, for payloads that cannot be registered.
  static constexpr std::size_t bytes(const nic::limits& limits) noexcept {
    return (1 + sends + limits.most_receives) * slot_bytes(limits);
  }

  /// Throws `std::system_error`.
  packet_pool(nic& endpoint, const nic::limits& limits)
      : slot_{slot_bytes(limits)},
        packets_(1 + sends + limits.most_receives), memory_{new std::byte[packets_.size() * slot_]},
        registered_{endpoint.register_memory({memory_.get(), packets_.size() * slot_},
                                             memory_use::packets)} {
    for (work& each : packets_) {
      each.registered = registered_.get();
      each.memory = slot_of(each);
    }
    for (work& each : std::span{packets_}.subspan(1, sends))
      give_back(each);
  }

  const work& bounce() const noexcept { return packets_.front(); }
  std::span<work> for_receiving() noexcept { return std::span{packets_}.subspan(1 + sends); }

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
    packet.memory = slot_of(packet);
    free_.push_back(&packet);
  }

private:
  std::span<std::byte> slot_of(const work& packet) const noexcept {
    return {&memory_[static_cast<std::size_t>(&packet - packets_.data()) * slot_], slot_};
  }

  std::size_t slot_;
  std::vector<work> packets_;
  std::unique_ptr<std::byte[]> memory_; // NOLINT(modernize-avoid-c-arrays): a vector would fill it.
  std::unique_ptr<region> registered_;
  std::vector<work*> free_;
};

} // namespace troupe::drivers
