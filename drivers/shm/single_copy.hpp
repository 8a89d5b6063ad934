// Copies a large payload once, from the sender's memory to the receiver's, with both working.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <troupe/driver.hpp>

#include "drivers/shm/heap.hpp"
#include "drivers/shm/inbox.hpp"
#include "drivers/shm/peer_process.hpp"

namespace troupe::drivers {

/// A key holds an offset in the sender's heap and 0, or an address and the number of an exposure.
constexpr remote_key heap_key(std::uint64_t offset) noexcept {
  return {{offset, 0}};
}

constexpr bool in_heap(const remote_key& key) noexcept {
  return key.words[1] == 0;
}

/// The sender's side: what it has exposed to one peer, and its share of the work.
class copy_helper {
public:
  copy_helper(inbox_header& theirs, peer_process& peer) noexcept : theirs_{theirs}, peer_{peer} {}

  remote_key expose(std::span<const std::byte> payload);
  void conceal(const remote_key& key) noexcept { exposed_.erase(key.words[1]); }

  bool idle() const noexcept { return exposed_.empty(); }

  /// Whether `step` would copy something.
  bool has_work() const noexcept;

  /// Copies one chunk, if the receiver has any left. Returns whether it did.
  bool step() noexcept;

private:
  bool write(std::uint64_t address, std::span<const std::byte> chunk) noexcept;

  inbox_header& theirs_;
  peer_process& peer_;
  absl::flat_hash_map<std::uint64_t, std::span<const std::byte>> exposed_;
  std::uint64_t last_exposure_ = 0;
};

/// The receiver's side: its reads from one peer, which finish in order.
class copy_reader {
public:
  struct result {
    driver_event::type what;
    std::uint64_t token = 0;
  };

  copy_reader(inbox_header& mine, peer_process& peer) noexcept
      : mine_{mine}, peer_{peer}, heap_{[&peer] { return peer.open(lifeline::heap); }} {}

  const heap_view& heap() const noexcept { return heap_; }

  /// As `driver::read`.
  bool start(const remote_key& key, const layout& destination, std::uint64_t bytes,
             std::uint64_t token);

  bool idle() const noexcept { return reads_.empty(); }

  /// Whether `step` would do something.
  bool has_work() const noexcept;

  /// Finishes a read or copies one chunk, if it can.
  std::optional<result> step() noexcept;

  /// Leaves the sender nothing more to claim, and returns whether it has stopped writing.
  bool revoke() noexcept;

private:
  struct read {
    remote_key key;
    layout destination;
    std::uint64_t bytes;
    std::uint64_t token;
    std::uint32_t front = 0;       ///< The next chunk to copy here.
    std::uint32_t back = 0;        ///< The sender has claimed the chunks from here on.
    shared_copy* shared = nullptr; ///< While the sender may help.
    bool failed = false;
  };

  void share(read& job) noexcept;
  static bool claim(read& job, bool everything) noexcept;
  static bool helper_finished(const read& job) noexcept;
  void copy_chunk(read& job) noexcept;
  result finish_oldest() noexcept;

  inbox_header& mine_;
  peer_process& peer_;
  heap_view heap_;
  std::deque<read> reads_;
  std::size_t started_ = 0; ///< The oldest reads that have been through `share`.
  std::uint64_t generation_ = 0;
};

} // namespace troupe::drivers
