#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "drivers/shm/heap.hpp"
#include "drivers/topology.hpp"
#include "protocols/copies/paths.hpp"
#include "protocols/shape.hpp"

namespace troupe::drivers {

/// A node's memories: which one holds some data, and buffers in each. Any thread may call.
class memories {
public:
  memories(peer node, std::shared_ptr<shared_heap> heap) noexcept
      : node_{node}, heap_{std::move(heap)} {}

  int numa_nodes() const;
  copies::memory_id locate(const detail::placement& data) const;

  /// Memory, and what keeps it.
  struct block {
    detail::placement where;
    std::shared_ptr<void> owner;
  };

  /// `gpus` is needed for device memory, and for pinned memory, which `device` allocates. Throws
  /// `std::exception`.
  block allocate(const copies::memory_id& memory, std::size_t bytes,
                 const std::shared_ptr<gpu>& gpus, int device) const;

private:
  const std::shared_ptr<const topology>& host() const;

  peer node_;
  std::shared_ptr<shared_heap> heap_;
  mutable std::once_flag read_;
  mutable std::shared_ptr<const topology> host_; ///< Slow to read, so loaded on first use.
};

} // namespace troupe::drivers
