// The shared memory of one direction of a link. The receiver creates it, so what has been sent
// outlives the sender.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <troupe/driver.hpp>

#include "drivers/race_token.hpp"
#include "drivers/shm/distance.hpp"
#include "drivers/shm/memory_file.hpp"
#include "drivers/shm/ring.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// Keeps a word that one side writes away from others; processors fetch lines in pairs.
template <class T>
struct alignas(2 * cache_line) padded : std::atomic<T> {};

/// A large copy, shared out in chunks. The receiver takes them from the front, and the sender from
/// the back.
struct alignas(2 * cache_line) shared_copy {
  std::atomic<std::uint64_t> unclaimed;   ///< A `chunk_range`.
  std::atomic<std::uint64_t> exposure;    ///< Which of the sender's payloads.
  std::atomic<std::uint64_t> destination; ///< An address in the receiver.
  std::atomic<std::uint64_t> bytes;
  std::atomic<std::uint32_t> helped;  ///< The chunks that the sender has finished with.
  std::atomic<std::uint32_t> spoiled; ///< Not 0 if it could not write one of them.
};

struct inbox_header {
  std::array<padded<std::uint64_t>, 2> consumed; ///< By track.
  /// The receiver polls this link. If not, the sender flags it in the receiver's `ready_set`.
  alignas(2 * cache_line) std::atomic<std::uint32_t> is_polled;
  std::atomic<std::uint32_t> revoked; ///< The sender's payloads may no longer be read.
  /// The sender uses the probe, which is untouched till then.
  std::atomic<std::uint32_t> is_gauged;
  std::array<shared_copy, 4> copies;
  /// Guards the sender's writes to the receiver's regions, and its share of the copies.
  alignas(2 * cache_line) mapping_guard writes;
  std::atomic<std::uint32_t> can_fence; ///< The receiver may call `host_barrier`.
  /// Where the sender's system call is to write, as a `struct iovec`. The kernel reads it from
  /// here, so the receiver can still empty it once the sender has stopped just before that call.
  std::array<std::atomic<std::uint64_t>, 2> target;
};

/// A header, the large track's ring, whose packets all lie in the sender's pool, and the small
/// track's. Until that grows, all three share the one page that a link touches.
class inbox {
public:
  static constexpr std::size_t header_bytes = 1024;
  static constexpr std::size_t large_ring = 1024;
  static constexpr std::size_t first_small_ring = 2048;

  /// `ring_bytes` is the size to which the small track's ring may grow.
  static constexpr std::size_t file_bytes(std::size_t ring_bytes) noexcept {
    return probe_offset(ring_bytes) + sizeof(distance_probe);
  }

  inbox(const descriptor& file, std::size_t ring_bytes)
      : memory_{file, 0, file_bytes(ring_bytes), PROT_READ | PROT_WRITE},
        ring_bytes_{ring_bytes}, token_{file} {}

  const race_token& token() const noexcept { return token_; }

  inbox_header& header() const noexcept {
    return *reinterpret_cast<inbox_header*>(memory_.bytes().data());
  }

  distance_probe& probe() const noexcept {
    return *reinterpret_cast<distance_probe*>(&memory_.bytes()[probe_offset(ring_bytes_)]);
  }

  /// The receiver's part in a measurement of the distance.
  void answer_probe() const noexcept {
    if (header().is_gauged.load(std::memory_order_relaxed) != 0)
      probe().answer();
  }

  /// One end of each track's ring.
  template <class End>
  std::array<End, 2> ends() const noexcept {
    const auto rings = memory_.bytes().subspan(header_bytes);
    return {End{rings.subspan(large_ring, first_small_ring), header().consumed[0], ring_bytes_},
            End{rings.first(large_ring), header().consumed[1]}};
  }

private:
  static_assert(sizeof(inbox_header) <= header_bytes);

  static constexpr std::size_t probe_offset(std::size_t ring_bytes) noexcept {
    return header_bytes + large_ring + ring_end::span_of(first_small_ring, ring_bytes);
  }

  mapping memory_;
  std::size_t ring_bytes_;
  [[no_unique_address]] race_token token_;
};

} // namespace troupe::drivers
