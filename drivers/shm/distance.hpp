// Between cores that share no cache, overwriting lines that the other has read is so slow that a
// detour through main memory wins, even over a single copy. A virtual machine hides which cores
// those are and moves them about, so each link keeps measuring.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace troupe::drivers {

/// For fewer bytes, the fence after the stores costs more than the detour gains.
inline constexpr std::size_t least_detoured = 4096;

/// Memory that the receiver reads and the sender overwrites: half cached, and half past the caches.
struct alignas(128) distance_probe {
  enum class state : std::uint32_t { unused, written, read };

  static constexpr std::size_t half_bytes = 2048;

  std::atomic<state> turn;
  alignas(128) std::array<std::array<std::byte, half_bytes>, 2> halves;

  /// The receiver's part.
  void answer() noexcept {
    if (turn.load(std::memory_order_relaxed) == state::written) [[unlikely]]
      read_all();
  }

private:
  [[gnu::noinline]] void read_all() noexcept;
};

/// The sender's side of a `distance_probe`: it times the two kinds of store.
class distance_gauge {
public:
  /// With a `fixed` answer, it measures nothing.
  distance_gauge(distance_probe& probe, std::optional<bool> fixed) noexcept
      : probe_{probe}, measures_{!fixed}, far_{fixed.value_or(false)} {}

  bool is_fixed() const noexcept { return !measures_; }

  /// Whether writing past the caches has lately been the quicker.
  bool far() const noexcept { return far_; }

  /// Takes one measurement, of about a microsecond, if one is due and the receiver has done its
  /// part.
  void measure() noexcept;

  /// Counts one measurement. It takes several alike to change `far`.
  void count(bool uncached_won) noexcept;

private:
  distance_probe& probe_;
  bool measures_;
  bool far_;
  int evidence_ = 0;
  int hurried_ = 16; ///< So many measurements are yet to follow each other closely.
  std::chrono::steady_clock::time_point due_;
};

/// The gauges of one driver that may measure. A probe takes two pages, which would add up over all
/// pairs of a large job. So only some links measure, and the others follow most of those.
class gauge_panel {
public:
  gauge_panel() { members_.reserve(most_members); }

  /// Returns false if it is full.
  bool add(const distance_gauge& gauge) noexcept;
  void remove(const distance_gauge& gauge) noexcept { std::erase(members_, &gauge); }
  bool are_most_far() const noexcept;

private:
  static constexpr std::size_t most_members = 16;

  std::vector<const distance_gauge*> members_;
};

} // namespace troupe::drivers
