// MPI's opaque objects, and the integers that name them.
#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "mpi/objects/failure.hpp"

namespace troupe::mpi {

// As in MPICH's ABI, a handle has two bits that say whether it is null, predefined or made, four
// for its kind, and an index.
inline constexpr unsigned index_bits = 26;
inline constexpr unsigned made_bit = 1U << 31;

constexpr unsigned index_in(int handle) noexcept {
  return static_cast<unsigned>(handle) & ((1U << index_bits) - 1);
}

constexpr unsigned kind_in(int handle) noexcept {
  return static_cast<unsigned>(handle) >> index_bits & 15;
}

struct handle_kind {
  int null;
  int error_class;
  const char* noun;
};

/// An object lives, and its handle stays valid, while the user holds that handle or another object
/// uses the object.
struct object : std::enable_shared_from_this<object> {
  object() = default;
  object(const object&) = delete;
  object& operator=(const object&) = delete;
  virtual ~object();

  int handle = 0;
  bool is_predefined = false; ///< Users do not free it, and their handles are not counted.
  // Under `objects_mutex`.
  int users = 0;               ///< The handles that the user has not freed yet.
  std::shared_ptr<object> pin; ///< Itself, while it has users or is predefined.
};

/// Guards what threads can share without the application's ordering them. It is never held across a
/// wait or a callback.
std::mutex& objects_mutex();

/// The objects of one kind, by index. A lookup takes no lock, since chunks never move.
struct handle_table {
  static constexpr unsigned chunk_bits = 12;
  static constexpr unsigned chunk_size = 1U << chunk_bits;

  object* find(int handle) const noexcept {
    object* const* const chunk = chunks[index_in(handle) >> chunk_bits];
    object* const found = chunk != nullptr ? chunk[index_in(handle) % chunk_size] : nullptr;
    return found != nullptr && found->handle == handle ? found : nullptr;
  }

  std::array<object**, (1U << (index_bits - chunk_bits))> chunks;
};

inline constinit std::array<handle_table, 16> handle_tables{};

[[noreturn, gnu::cold]] void refuse_handle(const handle_kind& kind, int handle);

/// Null if `handle` names no `T`.
template <class T>
T* try_find(int handle) noexcept {
  return static_cast<T*>(handle_tables[kind_in(T::kind.null)].find(handle));
}

template <class T>
[[gnu::always_inline]] inline T& find(int handle) {
  T* const found = try_find<T>(handle);
  if (found == nullptr) [[unlikely]]
    refuse_handle(T::kind, handle);
  return *found;
}

template <class T>
std::shared_ptr<T> share(T& held) {
  return std::static_pointer_cast<T>(held.shared_from_this());
}

void assign_handle(object& made, const handle_kind& kind);

/// Has `made` live under a handle of the ABI, until `retire`.
void predefine(const std::shared_ptr<object>& made, int handle);
void retire(object& predefined);

template <class T, class... Arguments>
std::shared_ptr<T> make(Arguments&&... arguments) {
  auto made = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  assign_handle(*made, T::kind);
  return made;
}

/// Gives the user a handle of `given`, which they must free.
int hand_out(object& given);

/// Counts a handle as freed, and makes it null. That may destroy `freed`.
void take_back(object& freed, const handle_kind& kind, int& handle);

/// Whether the user has just one handle of `held` left. Refuses a predefined or freed object.
bool is_last_handle(const object& held, const handle_kind& kind);

template <class T>
void free_handle(int& handle) {
  take_back(find<T>(handle), T::kind, handle);
}

} // namespace troupe::mpi
