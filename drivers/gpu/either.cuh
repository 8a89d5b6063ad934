// All that differs between CUDA and HIP, apart from their prefixes.
#pragma once

#include <unistd.h>

#include "drivers/gpu/runtime.hpp"

#ifdef __HIPCC__
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GRID_CONSTANT
#else
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#define GPU(name) cuda##name
// Without it, each thread would copy an argument that it indexes.
#define GRID_CONSTANT __grid_constant__
#endif

namespace troupe::drivers::either {

/// An error is cleared, since the application would take it for its own.
inline bool succeeded(GPU(Error_t) result) noexcept {
  if (result != GPU(Success))
    static_cast<void>(GPU(GetLastError)());
  return result == GPU(Success);
}

inline void check(GPU(Error_t) result) {
  if (!succeeded(result))
    throw gpu_failure{GPU(GetErrorString)(result)};
}

using location = gpu_runtime::location;

#ifdef __HIPCC__

inline constexpr bool is_hip = true;
inline constexpr auto out_of_memory = hipErrorOutOfMemory;

inline location locate(const void* address) {
  hipPointerAttribute_t found{};
  if (!succeeded(hipPointerGetAttributes(&found, address)))
    return {location::type::unknown};
#if HIP_VERSION_MAJOR >= 6
  if (found.type == hipMemoryTypeUnregistered)
    return {location::type::unknown};
  const hipMemoryType type = found.type;
#else
  const hipMemoryType type = found.memoryType;
#endif
  const bool is_pinned = type == hipMemoryTypeHost && found.isManaged == 0;
  return {is_pinned ? location::type::pinned : location::type::device, found.device};
}

inline void* save_current() {
  int device = 0;
  check(hipGetDevice(&device));
  return reinterpret_cast<void*>(std::intptr_t{device}); // NOLINT(performance-no-int-to-ptr)
}

inline void restore_current(void* before) noexcept {
  succeeded(hipSetDevice(static_cast<int>(reinterpret_cast<std::intptr_t>(before))));
}

inline hipError_t allocate_pinned(void** memory, std::size_t bytes) {
  return hipHostMalloc(memory, bytes, hipHostMallocPortable | hipHostMallocMapped);
}

inline hipError_t free_pinned(void* memory) {
  return hipHostFree(memory);
}

inline const void* allocation_of(const void* address) noexcept {
  hipDeviceptr_t base = nullptr;
  std::size_t bytes = 0;
  return succeeded(hipMemGetAddressRange(&base, &bytes, const_cast<void*>(address))) ? base
                                                                                     : nullptr;
}

inline std::optional<gpu_runtime::exported_pages>
export_dma_buf(std::span<const std::byte> /*memory*/) noexcept {
  return std::nullopt;
}

#else

inline constexpr bool is_hip = false;
inline constexpr auto out_of_memory = cudaErrorMemoryAllocation;

/// Linking to the driver would stop this library from loading on a machine that has none.
template <class Function>
Function* driver_call(const char* name) noexcept {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  succeeded(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault));
#else
  succeeded(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(found);
}

inline location locate(const void* address) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, address));
  if (found.type == cudaMemoryTypeUnregistered)
    return {location::type::unknown};
  return {found.type == cudaMemoryTypeHost ? location::type::pinned : location::type::device,
          found.device};
}

/// The current device is that of the current context. Going back by cudaSetDevice would make a
/// context on device 0 for a thread that had none.
inline void* save_current() {
  static const auto get = driver_call<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  if (get == nullptr || get(&context) != CUDA_SUCCESS)
    throw gpu_failure{"the driver does not tell the current context"};
  return context;
}

inline void restore_current(void* before) noexcept {
  static const auto set = driver_call<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  set(static_cast<CUcontext>(before));
}

inline cudaError_t allocate_pinned(void** memory, std::size_t bytes) {
  return cudaHostAlloc(memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
}

inline cudaError_t free_pinned(void* memory) {
  return cudaFreeHost(memory);
}

inline const void* allocation_of(const void* address) noexcept {
  static const auto find = driver_call<decltype(cuMemGetAddressRange)>("cuMemGetAddressRange");
  CUdeviceptr base = 0;
  if (find == nullptr ||
      find(&base, nullptr, reinterpret_cast<CUdeviceptr>(address)) != CUDA_SUCCESS)
    return nullptr;
  return reinterpret_cast<const void*>(base);
}

inline std::optional<gpu_runtime::exported_pages>
export_dma_buf(std::span<const std::byte> memory) noexcept {
  static const auto make =
      driver_call<decltype(cuMemGetHandleForAddressRange)>("cuMemGetHandleForAddressRange");
  const auto page = static_cast<std::size_t>(::getpagesize());
  const auto address = reinterpret_cast<CUdeviceptr>(memory.data());
  const std::size_t offset = address % page;
  int file = -1;
  if (make == nullptr ||
      make(&file, address - offset, (offset + memory.size() + page - 1) / page * page,
           CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != CUDA_SUCCESS)
    return std::nullopt;
  return gpu_runtime::exported_pages{file, offset};
}

#endif

} // namespace troupe::drivers::either
