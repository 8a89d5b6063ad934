#include "drivers/gpu/ipc_cache.hpp"

#include <algorithm>

namespace troupe::drivers {

gpu::handle ipc_cache::open(const gpu& gpus, peer owner, int device,
                            const copies::shared_block& block) {
  constexpr std::size_t most_entries = 256;
  entries_.remove_if([&](const entry& each) {
    return each.owner == owner && each.name == block.handle && each.allocation != block.allocation;
  });
  const auto found = std::ranges::find_if(entries_, [&](const entry& each) {
    return each.owner == owner && each.device == device && each.allocation == block.allocation;
  });
  if (found != entries_.end()) {
    found->used = clock::now();
    entries_.splice(entries_.begin(), entries_, found);
    return found->mapped;
  }
  gpu::handle mapped = gpus.open(device, block.handle);
  // A runtime may refuse memory that has taken the place of some that is still mapped.
  if (mapped == nullptr && entries_.remove_if([&](auto& each) { return each.owner == owner; }) != 0)
    mapped = gpus.open(device, block.handle);
  if (mapped != nullptr && block.allocation != 0)
    entries_.push_front({owner, device, block.handle, block.allocation, mapped});
  if (entries_.size() > most_entries)
    entries_.pop_back();
  return mapped;
}

void ipc_cache::forget_before(clock::time_point then) noexcept {
  entries_.remove_if([&](const entry& each) { return each.used <= then; });
}

void ipc_cache::forget(peer owner) noexcept {
  entries_.remove_if([&](const entry& each) { return each.owner == owner; });
}

} // namespace troupe::drivers
