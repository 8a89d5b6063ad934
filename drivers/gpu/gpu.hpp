#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include <troupe/layout.hpp>

#include "drivers/gpu/runtime.hpp"
#include "protocols/copies/pattern.hpp"

namespace troupe::drivers {

/// While it lives, `device` is this thread's current one. Throws `gpu_failure`.
class device_scope {
public:
  device_scope(gpu_runtime& runtime, int device)
      : runtime_{runtime}, before_{runtime.enter(device)} {}
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() { runtime_.leave(before_); }

private:
  gpu_runtime& runtime_;
  void* before_;
};

/// A process's GPUs. The runtime's objects come as handles that keep the runtime alive. Any thread
/// may call, and calls throw `gpu_failure`.
class gpu : public std::enable_shared_from_this<gpu> {
public:
  using handle = std::shared_ptr<void>;

  explicit gpu(std::shared_ptr<gpu_runtime> runtime)
      : runtime_{std::move(runtime)}, devices_{runtime_->count_devices()} {}

  /// The GPUs of CUDA, or else of HIP, loaded on first use. Throws `errc::gpu_failed`.
  static const std::shared_ptr<gpu>& installed();

  gpu_runtime& runtime() const noexcept { return *runtime_; }
  int devices() const noexcept { return devices_; }
  address_space space() const noexcept {
    return runtime_->is_hip() ? address_space::hip : address_space::cuda;
  }

  /// Null if there is too little memory.
  handle allocate(int device, bool pinned, std::size_t bytes) const;
  handle make_stream(int device) const;

  /// An event of `stream`, which is the current device's.
  handle record(void* stream) const;

  bool has_happened(int device, const handle& event) const;

  /// Null if the block cannot be opened.
  handle open(int device, const gpu_runtime::ipc_handle& block) const;

  /// Copies between `host` and the stream of `form` from `offset` on, and returns when that is
  /// done.
  void copy_now(int device, std::byte* base, const copies::pattern& form, std::uint64_t offset,
                std::span<std::byte> host, bool to_host);

private:
  /// Has `undo` called with `device` current, since a thread without one would get device 0.
  template <class Undo>
  handle own(void* made, int device, Undo undo) const;

  /// What `copy_now` needs for a device.
  struct staging_area {
    handle stream;
    handle pinned = {};
  };

  std::shared_ptr<gpu_runtime> runtime_;
  int devices_;
  std::mutex mutex_;
  std::map<int, staging_area> staging_;
};

/// `device_span`, for any runtime.
detail::placement place_on(const std::shared_ptr<gpu>& owner, std::span<const std::byte> memory);

} // namespace troupe::drivers
