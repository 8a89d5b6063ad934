// The commonest accesses, without layouts: a plain array, to or from the same in one of the
// engine's regions. Each returns false for all else and for every mistake, and has then done
// nothing. The caller holds the window's mutex.
#pragma once

#include <array>
#include <cstring>

#include "mpi/one_sided/update.hpp"
#include "mpi/one_sided/window.hpp"

namespace troupe::mpi::plain {

inline bool is_like(const data& near, const target_data& where) noexcept {
  return near.is_plain() && near.type == where.type && near.count == where.count;
}

/// Returns `start(origin, offset)`, if `near` fits its target.
template <class Start>
bool access(const data& near, const target_data& where, window& through, Start start) {
  if (!is_like(near, where) || near.count == 0 ||
      static_cast<unsigned>(where.rank) >= static_cast<unsigned>(through.ranks->peers))
    return false;
  window_origin& origin = through.origins[static_cast<std::size_t>(where.rank)];
  MPI_Aint offset = 0;
  if (origin.part.key.bytes == 0 ||
      __builtin_mul_overflow(where.displacement, origin.part.unit, &offset) || offset < 0 ||
      offset > origin.part.size - std::ssize(near.bytes()) || !through.begin_access(origin))
    return false;
  return start(origin, offset);
}

// Unlike a default argument, this is not built anew for each call.
inline constexpr access_options no_options;

inline bool put(const data& from, const target_data& where, window& through) {
  return access(from, where, through, [&](window_origin& origin, MPI_Aint offset) {
    origin.add_access(through.ranks->ranks.put(origin.part.key, static_cast<std::uint64_t>(offset),
                                               from.bytes(), no_options));
    return true;
  });
}

inline bool get(const data& into, const target_data& where, window& through) {
  return access(into, where, through, [&](window_origin& origin, MPI_Aint offset) {
    origin.add_access(through.ranks->ranks.get(origin.part.key, static_cast<std::uint64_t>(offset),
                                               into.bytes(), no_options));
    return true;
  });
}

/// Has `change` work on the target's bytes. An allocated window starts on a page, so their offset
/// tells whether they have that `alignment`.
template <class Change>
bool update_in_place(const data& near, const target_data& where, window& through,
                     std::size_t alignment, Change change) {
  return through.is_updated_by_origins && through.flavor == MPI_WIN_FLAVOR_ALLOCATE &&
         access(near, where, through, [&](window_origin& origin, MPI_Aint offset) {
           if ((static_cast<std::size_t>(offset) & (alignment - 1)) != 0 ||
               !try_update(*through.ranks, origin.part, offset, near.bytes().size(), change))
             return false;
           origin.add_access({});
           return true;
         });
}

inline bool accumulate(const data& from, const data* result, const target_data& where, MPI_Op how,
                       window& through) {
  if (how == MPI_NO_OP)
    return result != nullptr &&
           update_in_place(*result, where, through, 1, [&](std::byte* target) noexcept {
             std::memmove(result->address, target, result->bytes().size());
           });
  // A result in the operand's own buffer would overwrite that too early.
  if (!from.is_plain() ||
      (result != nullptr && (!is_like(*result, where) || result->address == from.address)))
    return false;
  const byte_operator* const combine = through.operators.find(how, from.type);
  const std::size_t alignment = combine != nullptr ? combine->type.size : 1;
  std::byte* const old = result != nullptr ? result->address : nullptr;
  const auto change = [combine, old, operand = from.bytes()](std::byte* target) noexcept {
    change_in_place(target, operand.data(), combine, old, operand.size());
  };
  return (combine != nullptr || how == MPI_REPLACE) &&
         (reinterpret_cast<std::uintptr_t>(from.address) & (alignment - 1)) == 0 &&
         update_in_place(from, where, through, alignment, change);
}

inline bool compare_and_swap(const data& desired, const data& expected, const data& result,
                             const target_data& where, window& through) {
  // Programs give one buffer for the result and for an operand.
  std::array<std::byte, 16> found{};
  const std::size_t bytes = result.bytes().size();
  return desired.is_plain() && expected.is_plain() && bytes <= found.size() &&
         update_in_place(result, where, through, 1, [&](std::byte* target) noexcept {
           std::memcpy(found.data(), target, bytes);
           if (std::memcmp(found.data(), expected.address, bytes) == 0)
             std::memmove(target, desired.address, bytes);
           std::memcpy(result.address, found.data(), bytes);
         });
}

/// A flush, if all that is left of it ends inside the call.
inline bool flush(int rank, window& through) {
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(through.ranks->peers))
    return false;
  window_origin& origin = through.origins[static_cast<std::size_t>(rank)];
  if (origin.lock == 0 || origin.mapped != nullptr || through.needs_pause())
    return false;
  ++through.flushes;
  return origin.try_flush();
}

} // namespace troupe::mpi::plain
