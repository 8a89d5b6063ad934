#include "drivers/copies/memories.hpp"

#include <algorithm>

#include "drivers/gpu/gpu.hpp"

namespace troupe::drivers {

const std::shared_ptr<const topology>& memories::host() const {
  std::call_once(read_,
                 [&] { host_ = std::make_shared<const topology>(topology::scope::memories); });
  return host_;
}

int memories::numa_nodes() const {
  return std::min(host()->numa_nodes(), copies::max_memory_index);
}

copies::memory_id memories::locate(const detail::placement& data) const {
  // Asking the kernel would cost a shorter copy more than the wrong node does.
  constexpr std::uint64_t worth_asking = 1 << 20;
  if (const detail::backing* const behind = detail::backing_of(data);
      behind != nullptr && behind->kind != memory_kind::host)
    return {node_, behind->kind,
            static_cast<std::uint8_t>(behind->kind == memory_kind::gpu ? behind->device : 0)};
  if (heap_->holds(data.base))
    return {node_, memory_kind::shared};
  if (data.size < worth_asking || data.base == nullptr || numa_nodes() == 1)
    return {node_, memory_kind::host};
  return {node_, memory_kind::host,
          static_cast<std::uint8_t>(host()->numa_node_of(data.base) % numa_nodes())};
}

memories::block memories::allocate(const copies::memory_id& memory, std::size_t bytes,
                                   const std::shared_ptr<gpu>& gpus, int device) const {
  const bool is_pinned = memory.kind == memory_kind::pinned;
  std::shared_ptr<void> owner;
  if (is_pinned || memory.kind == memory_kind::gpu)
    owner = gpus->allocate(is_pinned ? device : memory.index, is_pinned, bytes);
  else if (memory.kind == memory_kind::shared)
    owner = heap_->allocate(bytes);
  else // A NIC registers it on first use, and keeps that while it stays mapped.
    owner = topology::allocate(host(), memory.kind == memory_kind::host ? memory.index : -1, bytes);
  if (owner == nullptr)
    throw std::runtime_error{"it is exhausted"};
  const std::span all{static_cast<std::byte*>(owner.get()), bytes};
  return {memory.kind == memory_kind::gpu ? place_on(gpus, all)
                                          : detail::placement{all.data(), bytes},
          std::move(owner)};
}

} // namespace troupe::drivers
