// The calls that Troupe makes of CUDA or HIP, and no more. runtime.cu has them for both.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>

#include <troupe/reduction.hpp>

#include "protocols/copies/box.hpp"

namespace troupe::drivers {

/// What a runtime's calls throw.
class gpu_failure : public std::exception {
public:
  /// `text` is static.
  explicit gpu_failure(const char* text) noexcept : text_{text} {}

  const char* what() const noexcept override { return text_; }

private:
  const char* text_;
};

/// One box for a stream. A plain run may have any memory at its ends; anything else is a kernel's,
/// and so needs the current device's memory, or pinned or opened memory.
struct gpu_work {
  std::byte* to;
  const std::byte* from; ///< Null for a fill.
  copies::box part;
  std::span<const std::byte> value = {}; ///< Of a fill, where each run starts `phase` into it.
  std::size_t phase = 0;
  std::optional<reduction> how = {};
  element_type type = {};

  bool is_plain_run() const noexcept { return from != nullptr && !how && part.bytes() == part.run; }
};

/// Any thread may call. Memory, streams and events are made on that thread's current device.
class gpu_runtime {
public:
  /// Raised with each change here, since the runtime is a library of its own.
  static constexpr int version = 3;

  struct location {
    enum class type : std::uint8_t { unknown, pinned, device } kind;
    int device = 0; ///< Managed and pooled memory count as their device's.
    bool is_managed = false;
  };

  /// What `enter` has changed of its thread.
  struct thread_state {
    void* context;
    int capture_mode;
  };

  using ipc_handle = std::array<std::byte, 64>;

  struct allocation {
    ipc_handle handle;
    std::uint64_t offset; ///< Of the address that was asked for.
  };

  struct exported_pages {
    int descriptor; ///< The caller's to close.
    std::uint64_t offset;
  };

  virtual ~gpu_runtime() = default;

  virtual bool is_hip() const noexcept = 0;
  virtual int count_devices() = 0;

  /// It takes any address, and makes no context.
  virtual location locate(const void* address) = 0;

  /// A number that no other allocation of this process ever has; 0 if there is none, or unknown.
  virtual std::uint64_t allocation_at(const void* address) noexcept = 0;

  /// As in `0000:3b:00.0`.
  virtual std::string bus_address(int device) = 0;
  virtual bool exports_dma_bufs(int device) noexcept = 0;

  /// Orders all later use of this memory of the current device after the application's calls that
  /// only seem synchronous: a copy from pageable memory or within a device, and a memset.
  virtual void make_synchronous(const void* address) = 0;

  virtual int current_device() = 0;

  /// Makes `device` current, and keeps this thread's calls from spoiling a graph that any thread is
  /// capturing. Returns what `leave` needs to undo that.
  virtual thread_state enter(int device) = 0;
  virtual void leave(thread_state before) noexcept = 0;

  /// Null if there is too little memory.
  virtual void* allocate(bool pinned, std::size_t bytes) = 0;

  /// This may wait for the whole device.
  virtual void free(bool pinned, void* memory) noexcept = 0;

  virtual void* make_stream() = 0;
  virtual void destroy_stream(void* stream) noexcept = 0;
  virtual void enqueue(void* stream, const gpu_work& work) = 0;

  /// Has later work on `stream` wait until that word of pinned memory is not 0.
  virtual void hold(void* stream, const std::uint32_t* word) = 0;

  /// Whether work on `stream` would go into a graph, and not run.
  virtual bool is_capturing(void* stream) = 0;

  /// Makes an event that happens when the work that is now on `stream` has finished.
  virtual void* record(void* stream) = 0;
  virtual bool has_happened(void* event) = 0;
  virtual void await(void* event) = 0;
  virtual void destroy_event(void* event) noexcept = 0;

  /// Nothing for memory that no other process can open, such as pooled and managed memory.
  virtual std::optional<allocation> share(const void* address) noexcept = 0;

  /// Opens another process's memory. Null if this process or this device cannot.
  virtual void* open(const ipc_handle& handle) noexcept = 0;
  virtual void close(void* opened) noexcept = 0;

  virtual std::optional<exported_pages>
  export_dma_buf(std::span<const std::byte> memory) noexcept = 0;
};

} // namespace troupe::drivers

/// What libtroupe_cuda and libtroupe_hip export. Null if `version` is not theirs.
extern "C" troupe::drivers::gpu_runtime* troupe_make_gpu_runtime(int version);
