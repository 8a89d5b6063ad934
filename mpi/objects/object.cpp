#include "mpi/objects/object.hpp"

#include <deque>

namespace troupe::mpi {
namespace {

/// The indices of one kind that can be given out.
struct index_pool {
  /// Predefined objects have lower indices. The low byte is a place in `quick_tables`, where
  /// `MPI_COMM_WORLD` and `MPI_COMM_SELF` have 0 and 1.
  unsigned next = 0x3002;
  /// The oldest is used first, so that a stale handle is most likely to be noticed.
  std::deque<unsigned> freed;
};

/// The pools have their own mutex, since an object may be destroyed under `objects_mutex`.
struct index_pools {
  std::mutex mutex;
  std::array<index_pool, handle_tables.size()> by_kind;
};

index_pools& pools() {
  static index_pools& all = *new index_pools;
  return all;
}

object*& slot_for(int handle) {
  object**& chunk =
      handle_tables[kind_in(handle)].chunks[index_in(handle) >> handle_table::chunk_bits];
  if (chunk == nullptr)
    chunk = new object* [handle_table::chunk_size] {};
  return chunk[index_in(handle) % handle_table::chunk_size];
}

} // namespace

std::mutex& objects_mutex() {
  static constinit std::mutex mutex;
  return mutex;
}

object::~object() {
  if (handle == 0)
    return;
  const std::lock_guard lock{pools().mutex};
  slot_for(handle) = nullptr;
  if (!is_predefined)
    pools().by_kind[kind_in(handle)].freed.push_back(index_in(handle));
}

void refuse_handle(const handle_kind& kind, int handle) {
  if (handle == kind.null)
    refuse(kind.error_class, "the {} is null", kind.noun);
  if (kind.null == MPI_COMM_NULL && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF))
    refuse(MPI_ERR_OTHER, "it was called before MPI_Init, or after MPI_Finalize");
  refuse(kind.error_class, "{:#x} names no {}; it has been freed, or never was one",
         static_cast<unsigned>(handle), kind.noun);
}

void assign_handle(object& made, const handle_kind& kind) {
  constexpr std::size_t reuse_delay = 64;
  const std::lock_guard lock{pools().mutex};
  index_pool& pool = pools().by_kind[kind_in(kind.null)];
  const bool reuses = pool.freed.size() > reuse_delay;
  if (!reuses && pool.next == 1U << index_bits)
    refuse(MPI_ERR_NO_MEM, "every handle for a {} is in use; free some", kind.noun);
  const auto handle = static_cast<int>(made_bit | kind_in(kind.null) << index_bits |
                                       (reuses ? pool.freed.front() : pool.next++));
  if (reuses)
    pool.freed.pop_front();
  slot_for(handle) = &made;
  made.handle = handle;
}

void predefine(const std::shared_ptr<object>& made, int handle) {
  const std::lock_guard lock{pools().mutex};
  slot_for(handle) = made.get();
  made->handle = handle;
  made->is_predefined = true;
  made->pin = made;
}

void retire(object& predefined) {
  const std::shared_ptr<object> last = std::move(predefined.pin);
  const std::lock_guard lock{pools().mutex};
  slot_for(std::exchange(predefined.handle, 0)) = nullptr;
}

int hand_out(object& given) {
  const std::lock_guard lock{objects_mutex()};
  if (!given.is_predefined && given.users++ == 0)
    given.pin = given.shared_from_this();
  return given.handle;
}

bool is_last_handle(const object& held, const handle_kind& kind) {
  const std::lock_guard lock{objects_mutex()};
  if (held.is_predefined)
    refuse(kind.error_class, "a predefined {} cannot be freed", kind.noun);
  if (held.users == 0)
    refuse(kind.error_class, "the {} has been freed already", kind.noun);
  return held.users == 1;
}

void take_back(object& freed, const handle_kind& kind, int& handle) {
  is_last_handle(freed, kind);
  std::shared_ptr<object> last;
  const std::lock_guard lock{objects_mutex()};
  handle = kind.null;
  if (--freed.users == 0)
    last = std::move(freed.pin);
}

} // namespace troupe::mpi
