// The table behind `MPI_Request`. Requests come and go with every message, so they are slots in
// chunks, and not objects of their own.
#pragma once

#include "mpi/environment/process.hpp"
#include "mpi/objects/object.hpp"
#include "mpi/point_to_point/operation.hpp"
#include "mpi/point_to_point/quick_tables.hpp"

namespace troupe::mpi {

class partitions;

/// What a persistent request starts each time.
struct persistence {
  std::function<operation()> start;
  std::shared_ptr<partitions> parts = {}; ///< Of a partitioned one.
  bool is_active = false;
};

struct request_slot {
  MPI_Request own_handle = 0;
  /// `own_handle` while the slot is in use, and otherwise one that leads to another slot.
  MPI_Request handle = 0;
  request_slot* next_free = nullptr;
  operation work{{}, 0}; ///< While it is free, a plain receive that has no request.
  std::unique_ptr<persistence> again;

  bool is_active() const noexcept { return again == nullptr || again->is_active; }
  bool is_plain_receive() const noexcept {
    return again == nullptr && work.more == nullptr &&
           work.reports == operation::outcome::envelope && work.first_peer == 0;
  }
};

/// The one handle of all sends that have finished inside their calls.
inline constexpr MPI_Request finished_send = 0x6c000001;

[[noreturn, gnu::cold]] void refuse_request(MPI_Request handle);

class request_table {
public:
  /// Null if `handle` names none.
  request_slot* find(MPI_Request handle) const noexcept {
    request_slot* const chunk = chunks_[index_in(handle) / chunk_size];
    request_slot* const slot = chunk != nullptr ? &chunk[index_in(handle) % chunk_size] : nullptr;
    return slot != nullptr && slot->handle == handle ? slot : nullptr;
  }

  /// Refuses a handle that names none.
  request_slot& at(MPI_Request handle) const {
    request_slot* const slot = find(handle);
    if (slot == nullptr) [[unlikely]]
      refuse_request(handle);
    return *slot;
  }

  /// A slot with no operation.
  request_slot& take() { return has_ready_slot() ? pop() : take_slowly(); }

  /// Whether `pop` can give one without a lock.
  static bool has_ready_slot() noexcept { return tables.free_slots != nullptr; }
  static request_slot& pop() noexcept { return pop(tables.free_slots); }

  /// Turns on `is_multithreaded`.
  void share_between_threads();

  /// The slot must be as a free one is.
  void give_back(request_slot& slot) noexcept {
    if (is_multithreaded.load(std::memory_order_relaxed)) [[unlikely]]
      return give_back_slowly(slot);
    push(tables.free_slots, slot);
  }

  /// Gives back any slot whose operation has finished.
  void release(request_slot& slot);

private:
  static constexpr unsigned chunk_size = 1024;

  static request_slot& pop(request_slot*& list) noexcept {
    request_slot& slot = *std::exchange(list, list->next_free);
    slot.handle = slot.own_handle;
    return slot;
  }

  static void push(request_slot*& list, request_slot& slot) noexcept {
    slot.handle = slot.own_handle ^ 1;
    slot.next_free = std::exchange(list, &slot);
  }

  request_slot& take_slowly();
  void give_back_slowly(request_slot& slot) noexcept;

  std::mutex mutex_;
  request_slot* shared_free_ = nullptr; ///< In place of `tables.free_slots`, under the mutex.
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
