#include "protocols/copy.hpp"

#include <algorithm>
#include <array>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace troupe::protocols {
namespace {

constexpr std::size_t line = 64;

/// The bytes from `at` to the start of a cache line.
std::size_t to_line(const std::byte* at) noexcept {
  return -reinterpret_cast<std::uintptr_t>(at) % line;
}

/// Parts of lines are stored in the ordinary way: a partial line would have to be read first.
void stream(std::byte* to, std::span<const std::byte> from) noexcept {
  std::size_t at = std::min(to_line(to), from.size());
  copy_bytes(to, from.data(), at);
#ifdef __SSE2__
  for (; at + line <= from.size(); at += line)
    for (std::size_t part = at; part < at + line; part += sizeof(__m128i))
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[part])));
#endif
  copy_bytes(to + at, from.data() + at, from.size() - at);
}

/// Streamed stores are not ordered with later ones.
void finish_streaming() noexcept {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

} // namespace

void copy_uncached(std::byte* to, std::span<const std::byte> from) noexcept {
  stream(to, from);
  finish_streaming();
}

void gather_uncached(const detail::placement& data, std::uint64_t offset,
                     std::span<std::byte> out) noexcept {
  if (data.form == nullptr)
    return copy_uncached(out.data(), {data.base + offset, out.size()});
  std::array<std::byte, 8192> packed; // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (std::size_t at = 0; at < out.size(); at += packed.size()) {
    const auto part = std::span{packed}.first(std::min(packed.size(), out.size() - at));
    data.gather(offset + at, part);
    stream(&out[at], part);
  }
  finish_streaming();
}

} // namespace troupe::protocols
