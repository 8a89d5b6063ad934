#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "drivers/nic/mapping_watch.hpp"
#include "drivers/nic/nic.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe::drivers {

/// Registers memory, and keeps the registrations that it knows are still valid.
class registration_cache {
public:
  static constexpr std::size_t max_entries = 1024;

  /// Ordinary memory is kept only with a `watch`, and the allocations of `heap` while they live. If
  /// given, `registering` is locked during each registration.
  registration_cache(nic& endpoint, std::shared_ptr<mapping_watch> watch, std::uint64_t max_bytes,
                     std::mutex* registering = nullptr,
                     std::shared_ptr<const shared_heap> heap = nullptr);
  registration_cache(const registration_cache&) = delete;
  registration_cache& operator=(const registration_cache&) = delete;
  ~registration_cache() { clear(); }

  /// A region that holds `memory`; null if the NIC refuses even with nothing kept.
  std::shared_ptr<const region> acquire(std::span<std::byte> memory, memory_use use) noexcept;

  /// A region for one block, which may be a GPU's. That is kept until the runtime has freed it.
  std::shared_ptr<const region> acquire(const detail::placement& block, memory_use use) noexcept;

  /// A registration that is not kept, so that its key ends with it; null if the NIC refuses.
  std::shared_ptr<const region> register_memory(const detail::placement& block,
                                                memory_use use) noexcept;

  /// Lets go of the registrations of memory that has gone, so that their keys stop working.
  void purge() noexcept {
    if (watch_ != nullptr && watch_->changes() != seen_)
      apply_changes();
    if (++purges_ % 1024 == 0)
      sweep();
  }

  /// As `purge`, for the heap's and the GPUs' memory, which no watch covers. Until then a stale
  /// registration stays, but `acquire` never returns it.
  void sweep() noexcept;

  void clear() noexcept;

private:
  struct entry {
    std::shared_ptr<const region> registered;
    memory_use use;
  };

  /// A registration of the heap's or a GPU's memory, whose owner tells whether it has been freed.
  struct owned_entry : entry {
    std::weak_ptr<const void> lifetime; ///< Of a heap's allocation, a `device_span`, or a runtime.
    std::uint64_t allocation = 0;       ///< With a runtime: its number for the memory.
  };

  using position = std::list<entry>::iterator;

  std::shared_ptr<const region> find(std::span<std::byte> memory, memory_use use) noexcept;
  std::shared_ptr<const region> find_owned(std::span<std::byte> memory, memory_use use,
                                           const detail::backing* behind) noexcept;
  std::shared_ptr<const region> add_owned(const detail::placement& block,
                                          owned_entry made) noexcept;
  std::shared_ptr<const region> register_or_evict(const detail::placement& block,
                                                  memory_use use) noexcept;
  void make_room() noexcept;
  void apply_changes() noexcept;
  position evict(position victim) noexcept;

  nic& nic_;
  std::shared_ptr<mapping_watch> watch_;
  std::uint64_t max_bytes_;
  std::mutex* registering_;
  std::uint64_t bytes_ = 0;
  std::uint64_t seen_ = 0;
  std::list<entry> entries_;     ///< The latest to be used comes first.
  std::list<owned_entry> owned_; ///< Likewise.
  std::shared_ptr<const shared_heap> heap_;
  std::uint32_t purges_ = 0;
  std::chrono::steady_clock::time_point next_runtime_check_;
};

} // namespace troupe::drivers
