#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace troupe::drivers {

/// The links of one driver that have packets, among those that it does not poll. It lies in memory
/// that all the driver's peers share, so one load tells that none of them has sent anything.
struct ready_set {
  static constexpr std::uint32_t slots = 64 * 64;

  /// For a sender. The full fences keep its packet ahead of its look at `asleep`.
  void flag(std::uint32_t slot) noexcept {
    words[slot / 64].fetch_or(std::uint64_t{1} << slot % 64);
    summary.fetch_or(std::uint64_t{1} << slot / 64);
  }

  bool any() const noexcept { return summary.load(std::memory_order_relaxed) != 0; }

  /// Clears each slot that is flagged, and passes it to `visit`.
  template <class Visit>
  void take_all(Visit visit) noexcept {
    for (std::uint64_t groups = summary.exchange(0); groups != 0; groups &= groups - 1) {
      const auto group = static_cast<std::uint32_t>(std::countr_zero(groups));
      for (std::uint64_t bits = words[group].exchange(0); bits != 0; bits &= bits - 1)
        visit(64 * group + static_cast<std::uint32_t>(std::countr_zero(bits)));
    }
  }

  alignas(128) std::atomic<std::uint32_t> asleep;  ///< The driver wants to be woken.
  alignas(128) std::atomic<std::uint64_t> summary; ///< A bit for each of `words` that is not 0.
  std::array<std::atomic<std::uint64_t>, slots / 64> words;
};

} // namespace troupe::drivers
