#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace heat {

/// A tile's cells and their next values, on a GPU. Calls throw `std::runtime_error`.
class gpu_cells {
public:
  virtual ~gpu_cells() = default;

  /// The device's address of the present cells, halo included.
  virtual double* address() const = 0;

  /// One explicit step. Returns the greatest change of a cell.
  virtual double relax() = 0;

  virtual void download(std::span<double> cells) const = 0;
};

/// Ranks take the devices in turn.
std::unique_ptr<gpu_cells> upload(std::span<const double> cells, std::size_t width, int rank);

} // namespace heat
