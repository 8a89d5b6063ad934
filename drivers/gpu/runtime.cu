// The library troupe_cuda; or troupe_hip, when hipcc compiles it.

#include "drivers/gpu/either.cuh"
#include "drivers/gpu/kernel_box.hpp"

namespace troupe::drivers {
namespace {

using either::check;
using either::succeeded;

/// Debian's HIP has no bfloat16 type that a kernel can convert.
struct bfloat16_word {
  bfloat16_word() = default;

  __device__ explicit bfloat16_word(float value) {
    const unsigned all = __float_as_uint(value);
    bits = static_cast<std::uint16_t>(value != value ? 0x7fff
                                                     : (all + 0x7fff + (all >> 16 & 1)) >> 16);
  }

  __device__ explicit operator float() const { return __uint_as_float(unsigned{bits} << 16); }

  std::uint16_t bits;
};

static_assert(sizeof(kernel_box) < 4000, "a kernel's arguments may have 4 KiB");

template <class Word, class Combine>
__global__ void move_words(const GRID_CONSTANT kernel_box part, Combine combine) {
  const std::uint64_t threads = std::uint64_t{gridDim.x} * blockDim.x;
  const std::uint64_t words = part.words();
  for (std::uint64_t index = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < words;
       index += threads)
    part.move<Word>(index, combine);
}

struct launcher {
  template <class Word, class Combine>
  void operator()(kernel_box part, Word* /*type*/, Combine combine) const {
    constexpr unsigned threads = 256;
    const std::uint64_t words = part.run * part.rows.count * part.planes.count;
    const auto blocks =
        static_cast<unsigned>(std::min<std::uint64_t>((words - 1) / threads + 1, 8192));
    std::array<void*, 2> arguments{&part, &combine};
    check(GPU(LaunchKernel)(reinterpret_cast<const void*>(&move_words<Word, Combine>), dim3{blocks},
                            dim3{threads}, arguments.data(), 0, stream));
  }

  GPU(Stream_t) stream;
};

class real_runtime final : public gpu_runtime {
public:
  bool is_hip() const noexcept override { return either::is_hip; }

  int count_devices() override {
    int count = 0;
    check(GPU(GetDeviceCount)(&count));
    return count;
  }

  location locate(const void* address) override { return either::locate(address); }

  std::uint64_t allocation_at(const void* address) noexcept override {
    return either::allocation_at(address);
  }

  std::string bus_address(int device) override {
    std::array<char, 32> text{};
    check(GPU(DeviceGetPCIBusId)(text.data(), static_cast<int>(text.size()), device));
    return text.data();
  }

  bool exports_dma_bufs(int device) noexcept override { return either::exports_dma_bufs(device); }

  void make_synchronous(const void* address) override { either::make_synchronous(address); }

  int current_device() override {
    int device = 0;
    check(GPU(GetDevice)(&device));
    return device;
  }

  thread_state enter(int device) override {
    void* const context = either::save_current();
    check(GPU(SetDevice)(device));
    auto mode = GPU(StreamCaptureModeRelaxed);
    succeeded(GPU(ThreadExchangeStreamCaptureMode)(&mode));
    return {context, mode};
  }

  void leave(thread_state before) noexcept override {
    auto mode = static_cast<GPU(StreamCaptureMode)>(before.capture_mode);
    succeeded(GPU(ThreadExchangeStreamCaptureMode)(&mode));
    either::restore_current(before.context);
  }

  void* allocate(bool pinned, std::size_t bytes) override {
    void* memory = nullptr;
    const auto result =
        pinned ? either::allocate_pinned(&memory, bytes) : GPU(Malloc)(&memory, bytes);
    if (result != either::out_of_memory)
      check(result);
    return succeeded(result) ? memory : nullptr;
  }

  void free(bool pinned, void* memory) noexcept override {
    succeeded(pinned ? either::free_pinned(memory) : GPU(Free)(memory));
  }

  void* make_stream() override {
    GPU(Stream_t) stream = nullptr;
    check(GPU(StreamCreateWithFlags)(&stream, either::stream_flags));
    return stream;
  }

  void destroy_stream(void* stream) noexcept override {
    succeeded(GPU(StreamDestroy)(stream_at(stream)));
  }

  void enqueue(void* stream, const gpu_work& work) override {
    if (work.is_plain_run())
      check(GPU(MemcpyAsync)(work.to + work.part.to, work.from + work.part.from, work.part.run,
                             GPU(MemcpyDefault), stream_at(stream)));
    else
      for_each_kernel<__half, bfloat16_word>(work, launcher{stream_at(stream)});
  }

  void hold(void* stream, const std::uint32_t* word) override {
    either::hold(stream_at(stream), word);
  }

  bool is_capturing(void* stream) override {
    GPU(StreamCaptureStatus) status{};
    check(GPU(StreamIsCapturing)(stream_at(stream), &status));
    return status != GPU(StreamCaptureStatusNone);
  }

  void* record(void* stream) override {
    GPU(Event_t) event = nullptr;
    check(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
    const auto result = GPU(EventRecord)(event, stream_at(stream));
    if (result != GPU(Success))
      destroy_event(event);
    check(result);
    return event;
  }

  bool has_happened(void* event) override {
    const auto result = GPU(EventQuery)(event_at(event));
    if (result != GPU(ErrorNotReady))
      check(result);
    return result == GPU(Success);
  }

  void await(void* event) override { check(GPU(EventSynchronize)(event_at(event))); }
  void destroy_event(void* event) noexcept override {
    succeeded(GPU(EventDestroy)(event_at(event)));
  }

  std::optional<allocation> share(const void* address) noexcept override {
    const void* const base = either::allocation_of(address);
    GPU(IpcMemHandle_t) handle{};
    if (base == nullptr || !succeeded(GPU(IpcGetMemHandle)(&handle, const_cast<void*>(base))))
      return std::nullopt;
    return allocation{std::bit_cast<ipc_handle>(handle),
                      reinterpret_cast<std::uintptr_t>(address) -
                          reinterpret_cast<std::uintptr_t>(base)};
  }

  void* open(const ipc_handle& handle) noexcept override {
    void* opened = nullptr;
    return succeeded(GPU(IpcOpenMemHandle)(&opened, std::bit_cast<GPU(IpcMemHandle_t)>(handle),
                                           GPU(IpcMemLazyEnablePeerAccess)))
               ? opened
               : nullptr;
  }

  void close(void* opened) noexcept override { succeeded(GPU(IpcCloseMemHandle)(opened)); }

  std::optional<exported_pages>
  export_dma_buf(std::span<const std::byte> memory) noexcept override {
    return either::export_dma_buf(memory);
  }

private:
  static GPU(Stream_t) stream_at(void* handle) noexcept {
    return static_cast<GPU(Stream_t)>(handle);
  }
  static GPU(Event_t) event_at(void* handle) noexcept { return static_cast<GPU(Event_t)>(handle); }
};

} // namespace
} // namespace troupe::drivers

troupe::drivers::gpu_runtime* troupe_make_gpu_runtime(int version) {
  return version == troupe::drivers::gpu_runtime::version ? new troupe::drivers::real_runtime
                                                          : nullptr;
}
