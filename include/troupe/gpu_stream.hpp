// Orders an operation after a GPU's work, without including CUDA or HIP. See docs/gpus.md.
#pragma once

#include <cstdint>

// What cudaStream_t and hipStream_t point to.
struct CUstream_st;  // NOLINT(readability-identifier-naming)
struct ihipStream_t; // NOLINT(readability-identifier-naming)

namespace troupe {

/// A stream of the CUDA or HIP runtime, which may be its default stream. By default, no stream.
class gpu_stream {
public:
  gpu_stream() noexcept = default;

  /// From a `cudaStream_t`.
  gpu_stream(CUstream_st* stream) noexcept : word_{reinterpret_cast<std::uintptr_t>(stream) + 1} {}

  /// From a `hipStream_t`.
  gpu_stream(ihipStream_t* stream) noexcept : word_{reinterpret_cast<std::uintptr_t>(stream) + 1} {}

  /// Whether it is a stream.
  explicit operator bool() const noexcept { return word_ != 0; }

  /// The runtime's own handle, if it is a stream.
  void* handle() const noexcept {
    return reinterpret_cast<void*>(word_ - 1); // NOLINT(performance-no-int-to-ptr)
  }

private:
  std::uintptr_t word_ = 0;
};

} // namespace troupe
