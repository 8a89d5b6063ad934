#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "drivers/nic/mapping_watch.hpp"
#include "drivers/nic/nic.hpp"

namespace troupe::drivers {

/// Registers memory, and keeps the registrations that it knows are still valid.
class registration_cache {
public:
  static constexpr std::size_t max_entries = 1024;

  /// Without a `watch`, it caches nothing. If given, `turn` is locked during each registration.
  registration_cache(nic& endpoint, std::shared_ptr<mapping_watch> watch, std::uint64_t max_bytes,
                     std::mutex* turn = nullptr);
  registration_cache(const registration_cache&) = delete;
  registration_cache& operator=(const registration_cache&) = delete;
  ~registration_cache() { clear(); }

  /// A region that holds `memory`; null if the NIC refuses even with nothing kept.
  std::shared_ptr<const region> acquire(std::span<std::byte> memory, memory_use use) noexcept;

  /// A region for one block, which may be a GPU's. That is cached while its `device_span` lives.
  std::shared_ptr<const region> acquire(const detail::placement& block, memory_use use) noexcept;

  /// A registration that is not kept, so that its key ends with it; null if the NIC refuses.
  std::shared_ptr<const region> register_memory(const detail::placement& block,
                                                memory_use use) noexcept;

  /// Lets go of the registrations of memory that has gone, so that their keys stop working.
  void purge() noexcept {
    if (watch_ != nullptr && watch_->changes() != seen_)
      apply_changes();
    if (!device_entries_.empty()) [[unlikely]]
      device_entries_.remove_if([](const device_entry& each) { return each.span.expired(); });
  }

  void clear() noexcept;

private:
  struct entry {
    std::shared_ptr<const region> registered;
    memory_use use;
  };

  struct device_entry : entry {
    std::weak_ptr<const detail::backing> span;
  };

  using position = std::list<entry>::iterator;

  std::shared_ptr<const region> find(std::span<std::byte> memory, memory_use use) noexcept;
  void apply_changes() noexcept;
  position evict(position victim) noexcept;

  nic& nic_;
  std::shared_ptr<mapping_watch> watch_;
  std::uint64_t max_bytes_;
  std::mutex* turn_;
  std::uint64_t bytes_ = 0;
  std::uint64_t seen_ = 0;
  std::list<entry> entries_;               ///< The latest to be used comes first.
  std::list<device_entry> device_entries_; ///< The newest comes first.
};

} // namespace troupe::drivers
