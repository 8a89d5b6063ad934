// One rank's part of the plate.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include <troupe/device.hpp>

#include "gpu_cells.hpp"

namespace heat {

/// Where a rank's cells lie in a plate of `size` by `size`. With more ranks than fit, the last
/// ranks have no cells.
struct area {
  area(std::size_t plate, int ranks, int rank) : size{plate} {
    // As square as the ranks divide.
    for (int each = 1; each * each <= ranks; ++each)
      down = ranks % each == 0 ? each : down;
    const int most = static_cast<int>(size);
    across = std::min(ranks / down, most);
    down = std::min(down, most);
    if (rank >= across * down)
      return;
    const auto cut = [&](int part, int parts) {
      return size * static_cast<std::size_t>(part) / static_cast<std::size_t>(parts);
    };
    top = cut(rank / across, down);
    left = cut(rank % across, across);
    rows = cut(rank / across + 1, down) - top;
    columns = cut(rank % across + 1, across) - left;
  }

  std::size_t size;
  int down = 1; ///< The tiles in a column.
  int across = 1;
  std::size_t top = 0;
  std::size_t left = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
};

/// An area's temperatures, inside a halo of its neighbours'. The plate's rim stays at 0.
class tile {
public:
  /// The `edge` that goes to a neighbour, and the `halo` that receives the neighbour's edge.
  struct border {
    int neighbour;
    troupe::const_layout edge;
    troupe::layout halo;
  };

  tile(const area& where, int rank, bool on_gpu) : at_{where}, rank_{rank} {
    for_each_cell([&](std::size_t index, std::size_t y, std::size_t x) {
      cells_[index] = is_hot(y, x) ? 1 : 0;
    });
#ifdef HEAT_HAS_GPU
    if (on_gpu)
      gpu_ = upload(cells_, width_, rank);
#endif
    if (on_gpu && gpu_ == nullptr)
      throw std::runtime_error{"--gpu finds no GPU: it was built without CUDA or HIP"};
  }

  std::vector<border> borders() {
    std::vector<border> all;
    const auto line = [&](std::size_t first, troupe::dimension along) {
      if (gpu_ != nullptr)
        return troupe::strided(troupe::device_span(gpu_->address() + first, cells_.size() - first),
                               {along});
      return troupe::strided(std::span{cells_}.subspan(first), {along});
    };
    const auto row = [&](std::size_t y) { return line(y * width_ + 1, {at_.columns, 1}); };
    const auto column = [&](std::size_t x) { return line(width_ + x, {at_.rows, width_}); };
    if (at_.top != 0)
      all.push_back({rank_ - at_.across, row(1), row(0)});
    if (at_.left != 0)
      all.push_back({rank_ - 1, column(1), column(0)});
    if (at_.rows != 0 && at_.top + at_.rows != at_.size)
      all.push_back({rank_ + at_.across, row(at_.rows), row(at_.rows + 1)});
    if (at_.rows != 0 && at_.left + at_.columns != at_.size)
      all.push_back({rank_ + 1, column(at_.columns), column(at_.columns + 1)});
    return all;
  }

  /// One explicit step. Returns the greatest change of a cell.
  double relax() {
    if (gpu_ != nullptr)
      return gpu_->relax();
    double most = 0;
    for_each_cell([&](std::size_t i, std::size_t /*y*/, std::size_t /*x*/) {
      next_[i] =
          (cells_[i] + cells_[i - 1] + cells_[i + 1] + cells_[i - width_] + cells_[i + width_]) *
          0.2;
      most = std::max(most, std::abs(next_[i] - cells_[i]));
    });
    cells_.swap(next_);
    return most;
  }

  /// Brings the cells back to the host, where `checksum` and `temperatures` read them.
  void leave_gpu() {
    if (gpu_ != nullptr)
      std::exchange(gpu_, nullptr)->download(cells_);
  }

  /// The tiles' checksums add up to the plate's, however it is cut.
  std::uint64_t checksum() const {
    std::uint64_t total = 0;
    for_each_cell([&](std::size_t index, std::size_t y, std::size_t x) {
      const std::uint64_t mixed =
          (std::bit_cast<std::uint64_t>(cells_[index]) + y * at_.size + x) * 0x9e37'79b9'7f4a'7c15;
      total += (mixed ^ mixed >> 32) * 0xc2b2'ae3d'27d4'eb4f;
    });
    return total;
  }

  /// Row by row.
  std::vector<float> temperatures() const {
    std::vector<float> all;
    for_each_cell([&](std::size_t index, std::size_t /*y*/, std::size_t /*x*/) {
      all.push_back(static_cast<float>(cells_[index]));
    });
    return all;
  }

private:
  /// A disc and a bar start hot. They are measured in hundredths of the plate.
  bool is_hot(std::size_t y, std::size_t x) const {
    const auto down = static_cast<int>((100 * y + 50) / at_.size);
    const auto across = static_cast<int>((100 * x + 50) / at_.size);
    return (down - 40) * (down - 40) + (across - 42) * (across - 42) < 400 ||
           (down >= 72 && down < 80 && across >= 30 && across < 90);
  }

  /// Calls `visit` with each cell's index here, and its row and column in the plate.
  template <class Visit>
  void for_each_cell(Visit visit) const {
    for (std::size_t y = 0; y < at_.rows; ++y)
      for (std::size_t x = 0; x < at_.columns; ++x)
        visit((y + 1) * width_ + x + 1, at_.top + y, at_.left + x);
  }

  area at_;
  int rank_;
  std::size_t width_ = at_.columns + 2;
  std::vector<double> cells_ = std::vector<double>((at_.rows + 2) * width_);
  std::vector<double> next_ = cells_;
  std::unique_ptr<gpu_cells> gpu_;
};

} // namespace heat
