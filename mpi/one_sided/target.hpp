// What a window's owner does for other ranks: accumulates, locks, and accesses that are not one
// block. Each comes as an active message, so it needs no call at the target. A lane runs one
// handler at a time, and one origin's in order, which makes accumulates atomic and ordered.
#pragma once

#include <deque>
#include <map>

#include <troupe/group.hpp>
#include <troupe/type_map.hpp>

#include "mpi/objects/object.hpp"

namespace troupe::mpi {

/// The start of such a message. The description of a type map follows, and then any operands.
struct window_order {
  enum class action : std::uint32_t { get, accumulate, compare_swap, lock, unlock, flush };

  std::uint64_t window; ///< The id of its communicator.
  action what;
  std::int32_t op = 0;      ///< Of an accumulate, as which a put goes too; or the type of a lock.
  std::int64_t element = 0; ///< The predefined type of an accumulate.
  std::uint64_t reply = 0;  ///< The tag of the answer; or 0 if it wants none.
  std::int64_t origin = 0;  ///< Of the type map, from the window's base.
  std::uint64_t first = 0;  ///< The first of the map's bytes that this message concerns.
  std::uint64_t bytes = 0;
  std::uint64_t map_bytes = 0;
};

inline constexpr handler_name window_handler = "windows";

/// The ranks of the universe, on which orders and their answers travel.
const group& window_traffic();

class window_target {
public:
  /// Serves the window `id` until `close`. A dynamic one has no memory yet.
  static std::shared_ptr<window_target> open(std::uint64_t id, std::span<std::byte> memory,
                                             bool is_dynamic);
  static void close(std::uint64_t id);

  void attach(void* first, MPI_Aint bytes);
  void detach(const void* first);

private:
  struct waiting_lock {
    int origin;
    std::uint64_t reply;
    bool is_exclusive;
  };

  static void dispatch(const active_message& message);
  void serve(int origin, const window_order& order, std::span<const std::byte> rest);
  void access(int origin, const window_order& order, std::span<const std::byte> rest);
  void require_memory(std::int64_t origin, const type_map& map) const;
  void grant_locks();

  std::mutex mutex_; ///< Guards all, since the owner attaches while the lane serves.
  std::uintptr_t base_ = 0;
  std::map<std::int64_t, std::int64_t> ranges_; ///< From each start to its end, both from the base.
  std::map<int, int> failures_;                 ///< The class that each origin has yet to hear of.
  std::deque<waiting_lock> waiting_;
  int holders_ = 0;
  bool is_exclusive_ = false;
};

} // namespace troupe::mpi
