// The table behind `MPI_Request`. Requests come and go with every message, so they are slots in
// chunks, and not objects of their own.
#pragma once

#include "mpi/environment/process.hpp"
#include "mpi/objects/object.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

class partitions;

/// What a persistent request starts each time.
struct persistence {
  std::function<operation()> start;
  std::shared_ptr<partitions> parts = {}; ///< Of a partitioned one.
  bool is_active = false;
};

struct request_slot {
  MPI_Request handle = 0; ///< 0 while it is free.
  MPI_Request own_handle = 0;
  request_slot* next_free = nullptr;
  operation work;
  std::unique_ptr<persistence> again;

  bool is_active() const noexcept { return again == nullptr || again->is_active; }
  bool is_plain() const noexcept { return again == nullptr && work.more == nullptr; }
};

/// The one handle of all sends that have finished inside their calls.
inline constexpr MPI_Request finished_send = 0x6c000001;

class request_table {
public:
  /// Null if `handle` names none.
  request_slot* find(MPI_Request handle) const noexcept {
    request_slot* const chunk = chunks_[index_in(handle) / chunk_size];
    request_slot* const slot = chunk != nullptr ? &chunk[index_in(handle) % chunk_size] : nullptr;
    return slot != nullptr && slot->handle == handle && handle != 0 ? slot : nullptr;
  }

  /// Refuses a handle that names none.
  request_slot& at(MPI_Request handle) const;

  /// A slot with no operation.
  request_slot& take() { return has_ready_slot() ? pop() : take_slowly(); }

  /// Whether `pop` can give one without a lock.
  bool has_ready_slot() const noexcept {
    return !is_multithreaded.load(std::memory_order_relaxed) && free_ != nullptr;
  }

  request_slot& pop() noexcept {
    request_slot& slot = *std::exchange(free_, free_->next_free);
    slot.handle = slot.own_handle;
    return slot;
  }

  /// The slot must be plain, and have no request.
  void give_back(request_slot& slot) noexcept {
    if (is_multithreaded.load(std::memory_order_relaxed)) [[unlikely]]
      return give_back_slowly(slot);
    push(slot);
  }

  /// Gives back any slot whose operation has finished.
  void release(request_slot& slot);

private:
  static constexpr unsigned chunk_size = 1024;

  void push(request_slot& slot) noexcept {
    slot.handle = 0;
    slot.next_free = std::exchange(free_, &slot);
  }

  request_slot& take_slowly();
  void give_back_slowly(request_slot& slot) noexcept;

  std::mutex mutex_;
  request_slot* free_ = nullptr;
  unsigned used_chunks_ = 0;
  std::array<request_slot*, (1U << index_bits) / chunk_size> chunks_{};
};

inline constinit request_table requests;

/// A request for `started`. Its failure goes to the handler of `owner`, unless it has its own.
MPI_Request track(operation&& started, int owner);

/// An inactive persistent request.
MPI_Request track(persistence again, int owner);

/// Lets go of the operations that have finished since their requests were freed.
void sweep_freed_requests();

} // namespace troupe::mpi
