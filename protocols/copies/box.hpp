#pragma once

#include <cstdint>

namespace troupe::copies {

/// Up to three dimensions of a copy, which a channel moves in one go. Offsets, strides and
/// the run are in bytes.
struct box {
  struct axis {
    std::uint64_t count = 1;
    std::uint64_t from_stride = 0;
    std::uint64_t to_stride = 0;
    const std::uint64_t* from_indices = nullptr;
    const std::uint64_t* to_indices = nullptr;

    std::uint64_t from_at(std::uint64_t i) const noexcept {
      return (from_indices != nullptr ? from_indices[i] : i) * from_stride;
    }

    std::uint64_t to_at(std::uint64_t i) const noexcept {
      return (to_indices != nullptr ? to_indices[i] : i) * to_stride;
    }

    bool is_indexed() const noexcept { return from_indices != nullptr || to_indices != nullptr; }
  };

  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t run = 0; ///< Contiguous at both ends.
  axis rows = {};
  axis planes = {};

  std::uint64_t bytes() const noexcept { return run * rows.count * planes.count; }

  /// Calls `visit` with the two offsets of each run, in order.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (std::uint64_t plane = 0; plane < planes.count; ++plane)
      for (std::uint64_t row = 0; row < rows.count; ++row)
        visit(from + planes.from_at(plane) + rows.from_at(row),
              to + planes.to_at(plane) + rows.to_at(row));
  }
};

} // namespace troupe::copies
