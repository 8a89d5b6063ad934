#include "protocols/copy.hpp"

#include <algorithm>
#include <array>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "protocols/wire.hpp"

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

#ifdef __x86_64__
/// At lines that another core holds, AMD's string instruction is up to a sixth slower than a loop
/// on Zen 3. On Zen 5, which has AVX-512, it writes them twice as fast, and reads them a fifth
/// faster once it has got going.
bool has_quick_strings() noexcept {
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f");
}

/// Needs a cache line or more. Whether memcpy would take this instruction on AMD's processors
/// depends on the version of glibc.
void copy_by_string(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
  const std::size_t head = to_line(to);
  std::memcpy(to, from, head);
  to += head;
  from += head;
  bytes -= head;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

/// Needs a cache line or more. Both ends are copied apart, so that the loop's stores are aligned.
[[gnu::target("avx2")]] void copy_by_vectors(std::byte* to, const std::byte* from,
                                             std::size_t bytes) noexcept {
  std::memcpy(to, from, line);
  for (std::size_t at = to_line(to); at + line <= bytes; at += line) {
    const auto* const source = reinterpret_cast<const __m256i*>(from + at);
    const __m256i low = _mm256_loadu_si256(source);
    const __m256i high = _mm256_loadu_si256(source + 1);
    _mm256_store_si256(reinterpret_cast<__m256i*>(to + at), low);
    _mm256_store_si256(reinterpret_cast<__m256i*>(to + at) + 1, high);
  }
  std::memcpy(to + bytes - line, from + bytes - line, line);
}
#endif

} // namespace

void copy_long(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
#ifdef __x86_64__
  const std::size_t longest_loop = has_quick_strings() ? 6 << 10 : max_packet_bytes;
  if (bytes <= longest_loop && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2"))
    return copy_by_vectors(to, from, bytes);
#endif
  std::memcpy(to, from, bytes);
}

bool overwrites_lines([[maybe_unused]] std::size_t bytes) noexcept {
#ifdef __x86_64__
  return bytes > longest_vector_copy && has_quick_strings();
#else
  return false;
#endif
}

void copy_to_shared(std::byte* to, std::span<const std::byte> from) noexcept {
#ifdef __x86_64__
  if (overwrites_lines(from.size()))
    return copy_by_string(to, from.data(), from.size());
#endif
  copy_bytes(to, from.data(), from.size());
}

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
