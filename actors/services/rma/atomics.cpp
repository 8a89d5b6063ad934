#include "actors/services/rma/atomics.hpp"

#include "collectives/kernels.hpp"

namespace troupe::actors {
namespace {

constexpr std::uint64_t replaces = 0xff;

/// Its function is null if `code` names no operator.
reducer reducer_of(std::uint64_t code, std::uint64_t bytes) noexcept {
  if (code >> 8 > static_cast<std::uint64_t>(element_type::family::brain_float))
    return {};
  const element_type type{static_cast<element_type::family>(code >> 8),
                          static_cast<std::uint32_t>(bytes)};
  const auto how = static_cast<reduction>(code - 1);
  return {collectives::kernel_for(type, how), nullptr, type, how};
}

template <class Word>
std::uint64_t apply_to(bool fetches, std::byte* place, std::uint64_t operand,
                       std::uint64_t expected) noexcept {
  const std::atomic_ref word{*reinterpret_cast<Word*>(place)};
  const auto given = static_cast<Word>(operand);
  auto found = static_cast<Word>(expected);
  if (!fetches) {
    word.compare_exchange_strong(found, given);
    return found;
  }
  if (expected % 256 == replaces)
    return word.exchange(given);
  const reducer combine = reducer_of(expected, sizeof(Word));
  if (combine.function == nullptr)
    return word.load();
  // Bytes, since the kernel takes them for a number of another type.
  using bytes = std::array<std::byte, sizeof(Word)>;
  alignas(Word) const auto right = std::bit_cast<bytes>(given);
  alignas(Word) bytes result{};
  found = word.load();
  do {
    result = std::bit_cast<bytes>(found);
    std::ignore = combine(result.data(), result.data(), right.data(), result.size());
  } while (!word.compare_exchange_weak(found, std::bit_cast<Word>(result)));
  return found;
}

} // namespace

bool is_atomic_code(std::uint64_t code, std::uint64_t bytes) noexcept {
  if (code == 0)
    return bytes == sizeof(std::uint64_t);
  return code % 256 == replaces || reducer_of(code, bytes).function != nullptr;
}

std::uint64_t apply_typed_atomic(bool fetches, std::byte* place, std::uint64_t bytes,
                                 std::uint64_t operand, std::uint64_t expected) noexcept {
  switch (bytes) {
  case 1:
    return apply_to<std::uint8_t>(fetches, place, operand, expected);
  case 2:
    return apply_to<std::uint16_t>(fetches, place, operand, expected);
  case 4:
    return apply_to<std::uint32_t>(fetches, place, operand, expected);
  default:
    return apply_to<std::uint64_t>(fetches, place, operand, expected);
  }
}

} // namespace troupe::actors
