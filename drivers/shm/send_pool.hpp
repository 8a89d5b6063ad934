#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "drivers/shm/memory_file.hpp"
#include "drivers/shm/ready_set.hpp"
#include "drivers/shm/ring.hpp"
#include "protocols/fifo.hpp"

namespace troupe::drivers {

/// The memory in which one driver builds its long packets, for all its peers. Its file starts with
/// the driver's `ready_set`.
///
/// Packets fill one chunk after another, and a chunk is free again once all of them have been read.
/// No peer can starve the others by not reading: a track holds only so many chunks, one that holds
/// none may draw on a reserve, and the reserve grows if nothing has come back for a while.
class send_pool {
public:
  static constexpr std::size_t longest_packet = 32 << 10;
  static constexpr std::size_t first_chunk_at = 4096;
  static constexpr std::chrono::milliseconds stall_time{10};

  /// What one track has in the pool. It must stay in place until it is `empty`.
  class share {
  public:
    explicit share(const std::atomic<std::uint64_t>& consumed) noexcept : consumed_{consumed} {}

    bool empty() const noexcept { return holds_.empty() && !lent_; }
    bool has_lent() const noexcept { return lent_.has_value(); }

  private:
    friend send_pool;

    struct hold {
      std::uint32_t chunk;
      std::uint64_t until; ///< A position in the track's ring.
    };

    struct window {
      std::uint32_t chunk;
      std::size_t start;
      std::size_t end;
    };

    const std::atomic<std::uint64_t>& consumed_;
    protocols::fifo<hold> holds_;
    std::optional<window> lent_;
    std::size_t excused_ = 0;
  };

  /// `bytes` is what the tracks may hold in all, before the reserve. Throws `std::system_error`.
  explicit send_pool(std::size_t bytes);

  const descriptor& file() const noexcept { return file_; }
  ready_set& ready() const noexcept { return *ready_; }

  /// Whether `lend` would give memory. If not, the pool `is_short`.
  bool has_room(const share& of, std::size_t bytes) noexcept;

  /// Memory for one packet of at least `bytes`, and up to `most` if there is plenty. It replaces
  /// what was lent before. Empty if there is no room.
  std::span<std::byte> lend(share& to, std::size_t bytes, std::size_t most) noexcept;
  void take_back(share& from) noexcept;

  /// Keeps the first `bytes` of what was lent, until the reader has consumed the ring up to
  /// `until`.
  pooled_packet commit(share& of, std::size_t bytes, std::uint64_t until) noexcept;

  /// The link has ended, but its peer may still read. What it holds no longer counts.
  void excuse(share& of) noexcept;

  /// Its peer reads nothing more.
  void release(share& of) noexcept;

  /// Frees what has been read.
  void reclaim() noexcept;

  /// Whether a track has been refused since the last `relieve`.
  bool is_short() const noexcept { return is_short_; }
  [[gnu::noinline]] void relieve() noexcept;

  /// As `ring_writer::cold` and `warm`.
  bool cold() const noexcept { return burst_ != 0 || to_warm_ != 0; }
  [[gnu::noinline]] void warm() noexcept;

  /// The last packets went past the caches, so the next are not to be prepared for.
  void leave_cold() noexcept { burst_ = to_warm_ = 0; }

private:
  using clock = std::chrono::steady_clock;

  /// Four packets of 16 KiB, and room to start them anywhere in a page.
  static constexpr std::size_t chunk_bytes = 68 << 10;

  struct chunk {
    std::byte* memory;
    std::uint32_t users = 0; ///< Holds and windows; and the pool, while it is filling it.
  };

  void extend(std::size_t chunks);
  bool open_chunk() noexcept;
  void unpin(std::uint32_t number) noexcept;
  void drop_oldest(share& of) noexcept;

  std::size_t budget_; ///< In chunks, as are the next three.
  std::size_t quota_;
  std::size_t limit_;
  std::size_t opened_ = 0; ///< Those that have ever been used.
  descriptor file_;
  std::vector<mapping> mappings_;
  ready_set* ready_ = nullptr;
  std::vector<chunk> chunks_;
  std::vector<std::uint32_t>
      free_; ///< The longest unused first, as its readers' caches have it no more.
  std::uint32_t current_ = 0;
  std::size_t filled_ = chunk_bytes;
  std::size_t skew_ = 0;
  std::vector<share*> holders_;
  bool is_short_ = false;
  bool has_refused_empty_ = false;
  std::optional<clock::time_point> stalled_since_;
  std::size_t burst_ = 0; ///< Bytes sent since the driver was last idle.
  std::size_t to_warm_ = 0;
  std::size_t warmed_ = 0; ///< From the start of the current chunk, through the free ones.
};

} // namespace troupe::drivers
