#pragma once

#include <chrono>
#include <list>

#include <troupe/peer.hpp>

#include "drivers/gpu/gpu.hpp"
#include "protocols/copies/control_message.hpp"

namespace troupe::drivers {

/// The device memory of other processes that a lane keeps mapped, since mapping takes milliseconds.
/// A handle alone could name memory that has been freed and allocated again, so a mapping is also
/// keyed by its owner's number for the allocation.
class ipc_cache {
public:
  using clock = std::chrono::steady_clock;

  /// The start of the allocation of `block`; null if it cannot be mapped. Throws `gpu_failure`.
  gpu::handle open(const gpu& gpus, peer owner, int device, const copies::shared_block& block);

  bool empty() const noexcept { return entries_.empty(); }

  /// Unmaps what has not been opened since `then`, so that memory which its owner has freed goes
  /// back to the device. A mapping that is in use lasts until that ends.
  void forget_before(clock::time_point then) noexcept;
  void forget(peer owner) noexcept;

private:
  struct entry {
    peer owner;
    int device;
    gpu_runtime::ipc_handle name;
    std::uint64_t allocation;
    gpu::handle mapped;
    clock::time_point used = clock::now();
  };

  std::list<entry> entries_; ///< The latest to be used comes first.
};

} // namespace troupe::drivers
