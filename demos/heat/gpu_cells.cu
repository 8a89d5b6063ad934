// The step of heat/tile.hpp as a kernel, for CUDA or HIP.

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>
#include <utility>

#include "gpu_cells.hpp"

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

namespace heat {
namespace {

void check(GPU(Error_t) result) {
  if (result != GPU(Success))
    throw std::runtime_error{std::string{"the GPU cannot be used: "} + GPU(GetErrorString)(result)};
}

/// A change is never negative, so its bits compare as it does.
__global__ void relax_cells(const double* cells, double* next, std::size_t width, std::size_t count,
                            unsigned long long* most) {
  double change = 0;
  for (std::size_t cell = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; cell < count;
       cell += std::size_t{gridDim.x} * blockDim.x) {
    const std::size_t i = (cell / (width - 2) + 1) * width + cell % (width - 2) + 1;
    next[i] = (cells[i] + cells[i - 1] + cells[i + 1] + cells[i - width] + cells[i + width]) * 0.2;
    change = fmax(change, fabs(next[i] - cells[i]));
  }
  atomicMax(most, static_cast<unsigned long long>(__double_as_longlong(change)));
}

/// The actor may run on any thread, so each call chooses the device.
class cells_on_device final : public gpu_cells {
public:
  cells_on_device(std::span<const double> cells, std::size_t width, int device)
      : device_{device}, width_{width}, inner_{(width - 2) * (cells.size() / width - 2)} {
    check(GPU(SetDevice)(device_));
    void* memory = nullptr;
    check(GPU(Malloc)(&memory, 2 * cells.size_bytes() + sizeof *most_));
    memory_.reset(memory);
    cells_ = static_cast<double*>(memory);
    next_ = cells_ + cells.size();
    most_ = reinterpret_cast<unsigned long long*>(next_ + cells.size());
    for (double* const each : {cells_, next_})
      check(GPU(Memcpy)(each, cells.data(), cells.size_bytes(), GPU(MemcpyHostToDevice)));
    check(GPU(StreamSynchronize)(nullptr));
  }

  double* address() const override { return cells_; }

  double relax() override {
    check(GPU(SetDevice)(device_));
    check(GPU(Memset)(most_, 0, sizeof *most_));
    relax_cells<<<static_cast<unsigned>(std::min<std::size_t>(inner_ / 256 + 1, 1024)), 256>>>(
        cells_, next_, width_, inner_, most_);
    check(GPU(GetLastError)());
    double most = 0;
    check(GPU(Memcpy)(&most, most_, sizeof most, GPU(MemcpyDeviceToHost)));
    std::swap(cells_, next_);
    return most;
  }

  void download(std::span<double> cells) const override {
    check(GPU(SetDevice)(device_));
    check(GPU(Memcpy)(cells.data(), cells_, cells.size_bytes(), GPU(MemcpyDeviceToHost)));
  }

private:
  struct freer {
    void operator()(void* memory) const { static_cast<void>(GPU(Free)(memory)); }
  };

  int device_;
  std::size_t width_;
  std::size_t inner_; ///< The cells without the halo.
  std::unique_ptr<void, freer> memory_;
  double* cells_ = nullptr;
  double* next_ = nullptr;
  unsigned long long* most_ = nullptr;
};

} // namespace

std::unique_ptr<gpu_cells> upload(std::span<const double> cells, std::size_t width, int rank) {
  int devices = 0;
  const auto found = GPU(GetDeviceCount)(&devices);
  if (found != GPU(Success) || devices == 0)
    throw std::runtime_error{std::string{"--gpu finds no GPU: "} + GPU(GetErrorString)(found)};
  return std::make_unique<cells_on_device>(cells, width, rank % devices);
}

} // namespace heat
