// Resources that threads can have to themselves, and combine with any group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <troupe/buffer.hpp>
#include <troupe/options.hpp>

namespace troupe {

class node;

namespace detail {
class engine;
class packet_free_list;
} // namespace detail

/// Packets of one size, of which each thread caches some. A cheap handle.
class packet_pool {
public:
  /// `settings` may have `packet_size`, `npackets` and `packet_return_threshold`.
  explicit packet_pool(const node& owner, const setting_values& settings = {});

  /// `bytes` of a free packet, or nothing if all are in use. The buffer's last copy returns it.
  /// Throws `errc::invalid_argument` if no packet is that long.
  std::optional<buffer> take(std::size_t bytes) const;

  /// The number of free packets.
  std::size_t available() const;

  /// How many of the free packets are in this thread's cache.
  std::size_t cached() const;

private:
  friend detail::access;

  explicit packet_pool(std::shared_ptr<detail::packet_free_list> free_list) noexcept;

  std::shared_ptr<detail::packet_free_list> free_list_;
};

/// Options of one lane.
struct lane_options {
  /// Values that override the node's.
  setting_values settings = {};
  /// The pool to use, in place of the lane's own.
  std::optional<packet_pool> pool = {};
};

/// The most lanes that a node may make.
inline constexpr std::size_t max_lanes = 256;

/// A separate set of drivers and engine actors, so that threads on different lanes never contend. A
/// cheap handle; the lane lives until its node closes.
class lane {
public:
  /// Makes a lane. It exchanges messages with the lanes of the same name on other nodes, and waits
  /// for those that have yet to be made. Throws `errc::name_taken`.
  lane(const node& owner, std::string_view name, const lane_options& options = {});

  /// Polls, and runs the handlers that are due. Returns whether there was work.
  bool progress() const noexcept;

  /// Calls `progress` until `done()` holds or until `limit`, and returns whether it holds. It
  /// sleeps while there is no work, so only this lane's handlers may bring `done` about. `done`
  /// must not block.
  bool progress_until(const std::function<bool()>& done, deadline limit = {}) const;

  /// The lane's pool. Nothing if `alloc_default_packet_pool` is off and the lane was given none.
  std::optional<packet_pool> pool() const;

private:
  friend detail::access;

  explicit lane(std::shared_ptr<detail::engine> engine) noexcept;

  std::shared_ptr<detail::engine> engine_;
};

/// What a matcher compares. The other fields of a receive count as wildcards.
enum class match_by : std::uint8_t { rank_and_tag, rank, tag, neither };

/// Describes queues of receives and messages; see `group::with`.
class matcher {
public:
  /// `settings` may have `matching_engine_type`. Ranks must agree on the name only.
  matcher(const node& owner, std::string_view name, match_by by = match_by::rank_and_tag,
          const setting_values& settings = {});

private:
  friend class group;

  std::string name_;
  match_by by_;
  bool linear_;
};

} // namespace troupe
