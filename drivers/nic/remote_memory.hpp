#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "drivers/nic/bounce_pool.hpp"
#include "drivers/nic/post_queue.hpp"
#include "drivers/nic/registration_cache.hpp"

namespace troupe::drivers {

/// One NIC's reads and writes, and the memory that its peers may read and write.
///
/// A key holds the memory's address, the NIC's key, and the number of the exposure, which is also
/// the immediate of a write to it.
class remote_memory {
public:
  /// Very short copies go through `bounce`, and so do writes that cannot be registered.
  remote_memory(registration_cache& cache, post_queue& queue, std::vector<driver_event>& events,
                bounce_pool& bounce, std::uint64_t largest_transfer) noexcept
      : cache_{cache}, queue_{queue}, events_{events}, bounce_{bounce}, largest_{largest_transfer} {
  }

  std::optional<remote_key> expose(link_id link, const detail::placement& memory, memory_use use,
                                   std::uint64_t token);

  /// Exposes a region. All its peers share one registration, which ends with the last.
  std::optional<remote_key> open(link_id link, const layout& memory, bool writable);

  void deregister(const remote_key& key) noexcept;

  /// Starts a read or a write. Returns false if a read cannot be done.
  bool start(work::type what, link_id link, const remote_key& key, std::uint64_t offset,
             const detail::placement& memory, std::uint64_t token);

  /// Takes a read or a write that has ended. With `proceed`, the link is still there.
  void complete(work& item, bool proceed);

  void on_immediate(std::uint32_t number);

  /// What `deregister_all` has found.
  struct access {
    bool reads = false;
    bool writes = false;
  };

  /// Ends a link's exposures, and forgets the work that has not been posted.
  access deregister_all(link_id link) noexcept;

  /// Whether the NIC has any read or write of `link` in progress.
  bool has_transfers(link_id link) const noexcept;

  /// Whether any payload is on its way, or exposed so that it may be.
  bool is_busy() const noexcept;

private:
  struct exposure {
    link_id link;
    std::shared_ptr<const region> registered;
    std::optional<std::uint64_t> awaited; ///< The token to report when the peer's write arrives.
    std::optional<memory_use> region_use = {};
  };

  /// Has one chunk in flight at a time, so that an immediate never overtakes data.
  struct transfer : work {
    work::type last_chunk;
    detail::placement whole; ///< One block, which a processor may be unable to reach.
    std::span<std::byte> rest;
    std::shared_ptr<const region> own; ///< Null if it bounces.
    std::uint64_t token;
    std::uint64_t offset = 0; ///< Of what is in flight, in `whole`.
    std::span<std::byte> bounce = {};

    bool is_posted() const noexcept { return own != nullptr || !bounce.empty(); }
  };

  remote_key add(exposure&& opened, std::span<const std::byte> memory);
  bool start_bouncing(transfer& copy);
  void post_chunk(transfer& copy);

  registration_cache& cache_;
  post_queue& queue_;
  std::vector<driver_event>& events_;
  bounce_pool& bounce_;
  std::uint64_t largest_;
  absl::flat_hash_map<std::uint32_t, exposure> exposures_;
  std::uint32_t last_exposure_ = 0;
  absl::flat_hash_map<const work*, std::unique_ptr<transfer>> transfers_;
  std::map<link_id, std::deque<transfer*>> waiting_; ///< For a bounce buffer.
};

} // namespace troupe::drivers
