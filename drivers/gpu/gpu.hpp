#pragma once

#include <list>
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
  gpu_runtime::thread_state before_;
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

  /// The bus address of the GPU that a machine's `local_rank` probably uses: the current device
  /// unless that is 0, and otherwise the rank modulo the number of devices. Empty without a GPU.
  static std::string likely_bus_address(int local_rank) noexcept;

  /// False if there is a GPU, and a NIC could not get its memory as a dma-buf.
  static bool may_export_dma_bufs() noexcept;

  gpu_runtime& runtime() const noexcept { return *runtime_; }
  int devices() const noexcept { return devices_; }
  address_space space() const noexcept {
    return runtime_->is_hip() ? address_space::hip : address_space::cuda;
  }

  /// Null if there is too little memory.
  handle allocate(int device, bool pinned, std::size_t bytes) const;
  handle make_stream(int device) const;

  /// The stream on which the tasks of `device` run.
  void* own_stream(int device);

  /// At least `bytes`, which come back to a pool, since freeing may wait for the whole device.
  handle borrow(int device, bool pinned, std::size_t bytes);

  /// Keeps `memory` until `event` has happened.
  void keep_until(int device, handle event, std::vector<handle> memory);

  /// Throws unless work on that stream of the current device would run, and not go into a graph.
  void require_running(void* stream) const;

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
  /// A handle whose deleter calls `undo` with `device` current. A thread without a current device
  /// would otherwise get a context on device 0.
  template <class Undo>
  handle own(void* made, int device, Undo undo) const;

  /// What `copy_now` needs for a device.
  struct staging_area {
    handle stream;
    handle pinned = {};
  };

  using pool_key = std::tuple<int, bool, std::size_t>;

  /// The blocks that are not borrowed. A borrowed block shares this, since it may outlast the
  /// `gpu`.
  struct pool {
    std::mutex mutex;
    std::multimap<pool_key, handle> idle;
  };

  struct kept_memory {
    int device;
    handle event;
    std::vector<handle> memory;
  };

  std::shared_ptr<gpu_runtime> runtime_;
  int devices_;
  std::shared_ptr<pool> pool_ = std::make_shared<pool>();
  std::mutex tasks_mutex_; ///< Guards the next two. No holder waits for a device.
  std::map<int, handle> own_streams_;
  std::list<kept_memory> kept_;
  std::mutex staging_mutex_;
  std::map<int, staging_area> staging_;
};

/// `device_span`, for any runtime.
detail::placement place_on(const std::shared_ptr<gpu>& owner, std::span<const std::byte> memory);

/// `troupe::locate`, for any runtime.
detail::placement locate_on(const std::shared_ptr<gpu>& owner, const detail::placement& data);

} // namespace troupe::drivers
