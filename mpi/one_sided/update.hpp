// Accumulates that their origin does itself, in a window whose memory every rank has mapped. There
// the engine's accesses are plain loads and stores, so they cost less than one message, and the
// target's progress thread need not wake.
#pragma once

#include <atomic>
#include <cstring>

#include "mpi/one_sided/origin.hpp"

namespace troupe::mpi {

/// An allocated window has the lock of its updates after its bytes, on a cache line of its own.
/// A created window has it in a region of its own, which takes further calls of the engine.
inline constexpr MPI_Aint update_lock_bytes = 64;

inline MPI_Aint update_lock_offset(MPI_Aint size) {
  return sum_of(size, update_lock_bytes - 1) / update_lock_bytes * update_lock_bytes;
}

/// Whether this rank reaches that region without a message. It needs no call at the owner.
bool is_mapped(const group& ranks, const region_key& key);

/// What the lock holds while this rank has it. A free one holds 0.
inline std::uint64_t update_mark_of(const communicator& ranks) noexcept {
  return static_cast<std::uint64_t>(ranks.rank()) + 1;
}

/// Calls `change(first)` with the `bytes` at `offset` where they lie, in one access of the engine's
/// and under the lock that follows them. Returns false if the engine or the lock is busy.
template <class Change>
bool try_update(const communicator& ranks, const window_part& target, MPI_Aint offset,
                std::size_t bytes, const Change& change) noexcept {
  constexpr int tries = 32;
  bool has_changed = false;
  const auto under_lock =
      [&, mark = update_mark_of(ranks)](std::span<std::byte> memory) noexcept -> std::uint64_t {
    const std::atomic_ref lock{
        *reinterpret_cast<std::uint64_t*>(memory.last(update_lock_bytes).data())};
    for (int left = tries; left != 0 && !has_changed; --left) {
      std::uint64_t holder = 0;
      has_changed = lock.compare_exchange_strong(holder, mark);
    }
    if (!has_changed)
      return 0;
    change(memory.data() + offset);
    lock.store(0, std::memory_order_release);
    return bytes;
  };
  return ranks.ranks.try_update(target.key, under_lock) && has_changed;
}

/// Copies the `bytes` at `target` to `old`, and combines `operand` with them, or replaces them if
/// there is no `how`. Any of those three may be null.
inline void change_in_place(std::byte* target, const std::byte* operand, const byte_operator* how,
                            std::byte* old, std::size_t bytes) {
  if (old != nullptr)
    std::memmove(old, target, bytes);
  if (how != nullptr)
    (*how)(target, operand, target, bytes);
  else if (operand != nullptr)
    std::memmove(target, operand, bytes);
}

/// Waits for a target's lock, and holds it for updates of any layout.
class update {
public:
  update(const communicator& ranks, int rank, const window_part& target);
  update(const update&) = delete;
  update& operator=(const update&) = delete;
  ~update();

  /// Replaces the bytes at `start`, if they are as `expected`. `old` gets what they were.
  void compare_and_swap(std::uint64_t start, std::span<const std::byte> desired,
                        std::span<const std::byte> expected, std::span<std::byte> old) const;

  /// Combines `operand` with the first bytes of `map`, whose origin is at `offset`, or replaces
  /// them if there is no `how`. `old` gets what they were. Either layout may be empty.
  void accumulate(const type_map& map, std::int64_t offset, const layout& operand,
                  const byte_operator* how, const layout& old, std::uint64_t bytes) const;

private:
  bool try_in_place(std::uint64_t start, const layout& operand, const byte_operator* how,
                    const layout& old, std::uint64_t bytes) const;
  std::uint64_t swap_holder(std::uint64_t expected, std::uint64_t desired) const;
  void move(bool writes, const type_map& map, std::int64_t offset, std::uint64_t first,
            std::span<std::byte> near) const;

  const group& ranks_;
  int rank_;
  const window_part& target_;
  std::uint64_t own_mark_;
};

} // namespace troupe::mpi
