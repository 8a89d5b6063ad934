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
  return {is_pinned ? location::type::pinned : location::type::device, found.device,
          found.isManaged != 0};
}

inline std::uint64_t allocation_at(const void* address) noexcept {
  std::uint64_t number = 0;
  return succeeded(hipPointerGetAttribute(&number, HIP_POINTER_ATTRIBUTE_BUFFER_ID,
                                          const_cast<void*>(address)))
             ? number
             : 0;
}

inline bool exports_dma_bufs(int /*device*/) noexcept {
  return false;
}

static __global__ void await_word(const volatile std::uint32_t* word) {
  while (*word == 0) {
  }
}

/// HIP's own call for this needs memory of a special kind.
inline void hold(hipStream_t stream, const std::uint32_t* word) {
  void* argument = &word;
  check(hipLaunchKernel(reinterpret_cast<const void*>(&await_word), dim3{1}, dim3{1}, &argument, 0,
                        stream));
}

/// Debian's HIP cannot mark memory as synchronous, so our streams wait for the default one.
inline constexpr unsigned stream_flags = hipStreamDefault;

inline void make_synchronous(const void* /*address*/) {}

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
Function* driver_call(const char* name, [[maybe_unused]] unsigned version = 12000) noexcept {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  succeeded(cudaGetDriverEntryPointByVersion(name, &found, version, cudaEnableDefault));
#else
  succeeded(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(found);
}

/// The runtime's own call could make a context on device 0, before the program has chosen one.
inline location locate(const void* address) {
  static const auto get = driver_call<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
  unsigned type = 0;
  int device = 0;
  unsigned is_managed = 0;
  std::array<void*, 3> answers{&type, &device, &is_managed};
  if (get == nullptr ||
      get(3, asked.data(), answers.data(), reinterpret_cast<CUdeviceptr>(address)) != CUDA_SUCCESS)
    throw gpu_failure{"the driver does not tell where memory lies"};
  if (type == 0 && is_managed == 0)
    return {location::type::unknown};
  const bool is_pinned = type == CU_MEMORYTYPE_HOST && is_managed == 0;
  return {is_pinned ? location::type::pinned : location::type::device, device, is_managed != 0};
}

inline std::uint64_t allocation_at(const void* address) noexcept {
  static const auto get = driver_call<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute");
  unsigned long long number = 0;
  return get != nullptr && get(&number, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                               reinterpret_cast<CUdeviceptr>(address)) == CUDA_SUCCESS
             ? number
             : 0;
}

inline bool exports_dma_bufs(int device) noexcept {
  static const auto get = driver_call<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute");
  int has = 0;
  return get != nullptr &&
         get(&has, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device) == CUDA_SUCCESS && has != 0;
}

/// The first launch of a kernel that is loaded lazily waits for the device, and meanwhile blocks
/// the calls of other threads. So behind a held stream, it would keep the lane from ever releasing
/// that.
inline void require_loaded_kernels() {
  static const auto get = driver_call<decltype(cuModuleGetLoadingMode)>("cuModuleGetLoadingMode");
  if (CUmoduleLoadingMode mode{};
      get != nullptr && get(&mode) == CUDA_SUCCESS && mode == CU_MODULE_LAZY_LOADING)
    throw gpu_failure{"CUDA loads kernels at their first launch, which could then wait for ever; "
                      "start the program with CUDA_MODULE_LOADING=EAGER"};
}

inline void hold(cudaStream_t stream, const std::uint32_t* word) {
  require_loaded_kernels();
  static const auto wait = driver_call<decltype(cuStreamWaitValue32)>("cuStreamWaitValue32");
  if (wait == nullptr || wait(stream, reinterpret_cast<CUdeviceptr>(word), 1,
                              CU_STREAM_WAIT_VALUE_GEQ) != CUDA_SUCCESS)
    throw gpu_failure{"its driver cannot make a stream wait"};
}

inline constexpr unsigned stream_flags = cudaStreamNonBlocking;

/// Sets the flag on the current context. Returns false if it was set already.
inline bool make_context_synchronous() {
  constexpr unsigned sync_memops = 0x80; // CU_CTX_SYNC_MEMOPS, which CUDA 12.0 lacks.
  static const auto get = driver_call<CUresult(unsigned*)>("cuCtxGetFlags");
  static const auto set = driver_call<CUresult(unsigned)>("cuCtxSetFlags", 12010);
  unsigned flags = 0;
  if (get == nullptr || set == nullptr || get(&flags) != CUDA_SUCCESS)
    return true;
  if ((flags & sync_memops) != 0)
    return false;
  set(flags | sync_memops);
  return true;
}

inline void make_synchronous(const void* address) {
  static const auto get = driver_call<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute");
  static const auto set = driver_call<decltype(cuPointerSetAttribute)>("cuPointerSetAttribute");
  constexpr auto attribute = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
  const auto pointer = reinterpret_cast<CUdeviceptr>(address);
  if (unsigned is_set = 0; get(&is_set, attribute, pointer) == CUDA_SUCCESS && is_set != 0)
    return;
  // Pooled and virtual memory refuse the attribute. Neither flag covers calls that came before.
  const unsigned on = 1;
  if (set(&on, attribute, pointer) != CUDA_SUCCESS && !make_context_synchronous())
    return;
  // This question fails while a blocking stream is being captured, which a wait would spoil.
  if (cudaStreamCaptureStatus status{}; succeeded(cudaStreamIsCapturing(cudaStreamLegacy, &status)))
    check(cudaStreamSynchronize(cudaStreamLegacy));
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
