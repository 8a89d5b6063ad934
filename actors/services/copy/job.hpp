#pragma once

#include <array>

#include "actors/services/copy/messages.hpp"
#include "drivers/gpu/ipc_cache.hpp"

namespace troupe::actors {

/// A copy planner's state for one copy, and the memory that has been lent for the ends on its lane.
struct copy_job {
  copies::order& order() noexcept { return terms.copy; }
  copies::end& end_at(copy_side side) noexcept {
    return side == copy_side::from ? *order().from : order().to;
  }
  peer other() const noexcept {
    return is_source ? terms.copy.to.memory.node : terms.copy.source();
  }
  std::optional<detail::placement> memory_at(copy_side side) const;

  /// Why a lender's answer will not do for node `self`, whose lane uses `gpus`.
  std::optional<copies::wire_fault> fault_in(const memory_lent& memory, peer self,
                                             const drivers::gpu* gpus);

  /// Whether the destination overlaps `from`, which is this node's memory or a file of `host`.
  bool overlaps(const detail::placement& from, std::uint64_t host) const;

  /// At the source: lets another process open the source's device memory, if the runtime can.
  std::optional<copies::shared_block> share(drivers::gpu& gpus) const;

  /// At the destination: opens the block that the source has shared, if the runtime can.
  std::optional<detail::placement> open(drivers::gpu& gpus, drivers::ipc_cache& mappings);

  copies::start terms = {}; ///< The order, and what the destination is told with it.
  bool is_source = false;
  std::array<std::optional<memory_lent>, 2> loans = {}; ///< By side.
  int borrowing = 0;                                    ///< How many lenders have yet to answer.
  bool awaits_paths = false;
  bool has_asked = false; ///< This copy has sent `ask_paths`, and so must make do with the answer.
  bool has_leg = false;   ///< The copy pipeline has yet to report `leg_ended`.
  bool must_halt = false; ///< The destination must be told if the source fails.
  bool awaits_landing = false;
  bool is_whole = false; ///< The destination has all the data, so no failure counts.
  bool cannot_open = false;
  std::shared_ptr<void> opened = {}; ///< The source's device memory.
  std::optional<copies::wire_fault> failure = {};
  copies::plan route = {};
};

/// Nothing unless `memory` is a file, which `host` has open.
std::optional<copies::file_identity> file_of(const detail::placement& memory, std::uint64_t host);

} // namespace troupe::actors
