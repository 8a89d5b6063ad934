// What libfabric and verbs have in common: work that is posted, and completes later.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <troupe/driver.hpp>

#include "protocols/settings.hpp"
#include "protocols/shape.hpp"

namespace troupe::drivers {

/// What registered memory is for.
enum class memory_use : std::uint8_t {
  packets,  ///< Sent from and received into.
  source,   ///< Written to a peer. It may be read-only.
  exposed,  ///< As `source`, and read by peers.
  sink,     ///< Read into.
  admitted, ///< As `sink`, and written by peers.
  shared,   ///< Read and written by peers.
};

constexpr bool covers(memory_use has, memory_use wanted) noexcept {
  return has == wanted || (has == memory_use::exposed && wanted == memory_use::source) ||
         (has == memory_use::admitted && wanted == memory_use::sink);
}

/// Memory that a NIC may reach, for as long as this lives.
struct region {
  virtual ~region() = default;

  std::span<std::byte> memory;
  void* handle = nullptr;    ///< For work on this host.
  std::uint64_t key = 0;     ///< For peers.
  std::uint64_t address = 0; ///< What peers call the first byte.
  bool locked = false;       ///< It stays with its pages even if they are unmapped.
};

/// One operation. It stays where it is until it has completed.
struct work {
  enum class type : std::uint8_t { receive, send, read, write, write_immediate };

  std::array<void*, 8> reserved{}; ///< Some providers keep their state here.
  type what = type::receive;
  link_id link{};
  std::span<std::byte> memory = {};
  const region* registered = nullptr;
  std::uint64_t remote_address = 0;
  std::uint64_t remote_key = 0;
  std::uint32_t immediate = 0;
};

struct completion {
  work* item;                       ///< Null for an immediate or a failure that has none.
  const char* failure = nullptr;    ///< It lasts as long as the NIC.
  std::size_t bytes = 0;            ///< Of a packet that was received.
  std::optional<link_id> link = {}; ///< The link that has failed, if there is no `item`.
  std::optional<std::uint32_t> immediate = {}; ///< Of a peer's write.
  bool ends_all_links = false;                 ///< The NIC itself has failed.
};

using completions = std::vector<completion>;

/// One endpoint of one NIC. It may deliver packets out of order. What fails to be set up throws.
class nic {
public:
  struct limits {
    std::uint64_t largest_transfer;
    std::size_t most_receives;
    bool locks;               ///< Registering is dear, and counts against `ulimit -l`.
    bool revokes;             ///< `disconnect` ends the link's work, and the peer's access.
    bool sleeps;              ///< It has a descriptor.
    bool reaches_gpu = false; ///< Messages in device memory are worth a `register_device_memory`.
    /// No write lands once its registration has ended, not even one that had begun.
    bool fences_by_key = false;
    bool batches = false;                             ///< The NIC implements `batch`.
    std::uint64_t largest_packet = ~std::uint64_t{0}; ///< If less than `largest_transfer`.
  };

  virtual ~nic() = default;

  virtual rail_traits describe() const = 0;

  /// The two sizes may be smaller once it is open.
  virtual limits declare() const noexcept = 0;

  /// Makes the endpoint. Until then the NIC holds no port and locks no memory.
  virtual void open() = 0;

  /// Undoes `open`. No posted work is reported afterwards. Returns false if it may still be
  /// touched.
  virtual bool close() noexcept = 0;

  virtual std::vector<std::byte> offer(link_id link) = 0;

  /// Returns the peer's address, for people.
  virtual std::string connect(link_id link, std::span<const std::byte> theirs) = 0;

  /// If the link `has_transfers`, it tries to make them fail.
  virtual void disconnect(link_id link, bool has_transfers, completions& ended) noexcept = 0;

  /// Throws `std::system_error`.
  virtual std::unique_ptr<region> register_memory(std::span<std::byte> memory, memory_use use) = 0;

  /// As `register_memory`, for one block of a GPU's memory; null if it cannot.
  virtual std::unique_ptr<region> register_device_memory(const detail::placement& /*memory*/,
                                                         memory_use /*use*/) {
    return nullptr;
  }

  /// Returns false if it must be tried again after a poll. Work that ends at once goes to `ended`.
  virtual bool post(work& item, completions& ended) noexcept = 0;

  /// From a call with true, `post` may keep work back until the call with false.
  virtual void batch(bool /*begins*/, completions& /*ended*/) noexcept {}

  virtual void poll(completions& ended) noexcept = 0;

  /// As in `completion_source`.
  virtual std::optional<std::chrono::nanoseconds> arm() noexcept = 0;
  virtual void disarm() noexcept = 0;
  virtual int descriptor() const noexcept = 0;
};

/// The most receives to keep posted, of the `most` that a NIC takes.
inline std::size_t receives_for(const protocols::settings& settings, bool locks,
                                std::size_t most) noexcept {
  const int wanted = settings.net_max_recvs.value_or(locks ? 1024 : 8);
  return std::min(most, static_cast<std::size_t>(
                            std::min(wanted, settings.net_max_cqes.value_or(4 * wanted) / 4)));
}

/// The latency to declare for verbs on `device`. Omni-Path's are emulated by the kernel.
inline std::chrono::nanoseconds verbs_latency_of(std::string_view device) noexcept {
  const bool is_emulated = device.starts_with("hfi1") || device.starts_with("opa");
  return std::chrono::nanoseconds{is_emulated ? 10'000 : 1500};
}

struct resources;

/// Makes a driver of a NIC.
std::unique_ptr<driver> make_nic_driver(std::unique_ptr<nic> endpoint, const resources& node);

} // namespace troupe::drivers
