// What a window's owner does for other ranks: accumulates, locks, and accesses that are not one
// block. Each comes as an active message, so it needs no call at the target. A lane runs one
// handler at a time, and one origin's in order, which makes accumulates atomic and ordered.
#pragma once

#include <deque>
#include <map>
#include <set>

#include <troupe/group.hpp>
#include <troupe/type_map.hpp>

#include "mpi/communicators/communicator.hpp"

namespace troupe::mpi {

/// The start of such a message. The description of a type map follows, and then any operands.
struct window_order {
  enum class action : std::uint32_t { get, accumulate, compare_swap, lock, unlock, flush, loss };

  std::uint64_t window; ///< The id of its communicator.
  action what;
  std::int32_t sender = 0; ///< Its rank in the window.
  std::int32_t op = 0;     ///< Of an accumulate, as which a put goes too.
  std::int32_t lock_type = 0;
  std::int64_t lost_rank = 0; ///< Of a loss, which a rank that waits for a lock passes on.
  std::int64_t element = 0;   ///< The predefined type of an accumulate.
  std::uint64_t reply = 0;    ///< The tag of the answer; or 0 if it wants none.
  std::int64_t origin = 0;    ///< Of the type map, from the window's base.
  std::uint64_t first = 0;    ///< The first of the map's bytes that this message concerns.
  std::uint64_t bytes = 0;
  std::uint64_t map_bytes = 0;
};

inline constexpr handler_name window_handler = "windows";

/// What the answer to a request for a lock says, unless it is a rank that has failed while it had
/// the lock to itself.
inline constexpr int lock_granted = -1;

/// The group on which a window's orders travel. It has at least `members`, and windows share it,
/// since a handler stays for good. Answers go on the window's own `internal` group.
group window_traffic(const process_group& members);

class window_target {
public:
  explicit window_target(const communicator& ranks) : id_{ranks.id}, answers_{ranks.internal} {}

  /// Serves the window of `ranks` until `close`. A dynamic one has no memory yet.
  static std::shared_ptr<window_target> open(const communicator& ranks, std::span<std::byte> memory,
                                             bool is_dynamic);

  /// Returns once nothing uses the window's memory.
  void close();

  static void dispatch(const active_message& message);

  void attach(void* first, MPI_Aint bytes);
  void detach(const void* first);

private:
  struct waiting_lock {
    int origin;
    std::uint64_t reply;
    bool is_exclusive;
  };

  void serve(const window_order& order, std::span<const std::byte> rest);
  void access(const window_order& order, std::span<const std::byte> rest);
  void lend(const window_order& order, const layout& memory);
  void require_memory(std::int64_t origin, const type_map& map) const;
  void note_loss(int rank);
  void grant_locks();

  template <class Data>
  void answer(int origin, std::uint64_t tag, Data what) const;

  std::uint64_t id_;
  group answers_;
  std::mutex mutex_; ///< Guards all, since the owner attaches while the lane serves.
  std::uintptr_t base_ = 0;
  std::map<std::int64_t, std::int64_t> ranges_; ///< From each start to its end, both from the base.
  std::map<int, int> failures_;                 ///< The class that each origin has yet to hear of.
  std::deque<waiting_lock> waiting_;
  std::set<int> holders_;
  bool is_exclusive_ = false;
  int failed_writer_ = lock_granted; ///< It may have left the memory half written.
  std::set<int> lost_;
  std::deque<request> loans_; ///< Answers that read the window's memory.
  bool is_closed_ = false;
};

} // namespace troupe::mpi
