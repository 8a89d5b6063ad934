// Atomic operations on the words of a region, which only processors ever do.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <troupe/reduction.hpp>

namespace troupe::actors {

/// What a `fetch_add` does in place of adding, in the form in which that travels as its `expected`.
/// Without an operator, the operand replaces the word.
constexpr std::uint64_t atomic_code(element_type type, std::optional<reduction> how) noexcept {
  return static_cast<std::uint64_t>(type.kind) << 8 |
         (how ? static_cast<std::uint64_t>(*how) + 1 : 0xff);
}

/// Whether there is such an operator for words of `bytes`.
bool is_atomic_code(std::uint64_t code, std::uint64_t bytes) noexcept;

[[gnu::noinline]] std::uint64_t apply_typed_atomic(bool fetches, std::byte* place,
                                                   std::uint64_t bytes, std::uint64_t operand,
                                                   std::uint64_t expected) noexcept;

/// Does a `fetch_add`, or else a `compare_swap`, to the word at `place`. Returns what that held.
inline std::uint64_t apply_atomic(bool fetches, std::byte* place, std::uint64_t bytes,
                                  std::uint64_t operand, std::uint64_t expected) noexcept {
  if (bytes != sizeof operand || (fetches && expected != 0))
    return apply_typed_atomic(fetches, place, bytes, operand, expected);
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(place)};
  if (fetches)
    return word.fetch_add(operand);
  word.compare_exchange_strong(expected, operand);
  return expected;
}

} // namespace troupe::actors
