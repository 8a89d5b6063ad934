// The copies of the message path, which spare small payloads a library call.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include <troupe/layout.hpp>

namespace troupe::protocols {

/// Beyond this, glibc's memcpy may use the processor's string instruction.
inline constexpr std::size_t longest_vector_copy = 2048;

/// As memcpy, above `longest_vector_copy`. Tuned for packets that cross between cores' caches.
void copy_long(std::byte* to, const std::byte* from, std::size_t bytes) noexcept;

/// Whether `copy_to_shared` overwrites the cache lines of so many bytes without first reading them
/// from the core that has them. Claiming those lines ahead would then only add traffic.
bool overwrites_lines(std::size_t bytes) noexcept;

/// As `copy_bytes`, to memory that another core has read and will read.
void copy_to_shared(std::byte* to, std::span<const std::byte> from) noexcept;

/// Copies up to 16 bytes, as two blocks that may overlap.
inline void copy_tiny(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
  if (bytes >= 8) [[likely]] {
    std::memcpy(to, from, 8);
    std::memcpy(to + bytes - 8, from + bytes - 8, 8);
  } else if (bytes >= 4) {
    std::memcpy(to, from, 4);
    std::memcpy(to + bytes - 4, from + bytes - 4, 4);
  } else if (bytes != 0) {
    to[0] = from[0];
    to[bytes / 2] = from[bytes / 2];
    to[bytes - 1] = from[bytes - 1];
  }
}

/// As memcpy, but also defined for null pointers when `bytes` is 0.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
  if (bytes <= 16) [[likely]]
    copy_tiny(to, from, bytes);
  else if (bytes > longest_vector_copy)
    copy_long(to, from, bytes);
  else
    std::memcpy(to, from, bytes);
}

/// Copies all of `data` to `out`.
inline void pack(const detail::placement& data, std::byte* out) noexcept {
  if (data.form == nullptr) [[likely]]
    copy_bytes(out, data.base, data.size);
  else
    data.gather(0, {out, data.size});
}

/// Copies past the caches, where the processor can.
void copy_uncached(std::byte* to, std::span<const std::byte> from) noexcept;

/// As `placement::gather`, but past the caches.
void gather_uncached(const detail::placement& data, std::uint64_t offset,
                     std::span<std::byte> out) noexcept;

/// Copies `in` to the start of `data`, which has room for it.
inline void unpack(std::span<const std::byte> in, const detail::placement& data) noexcept {
  if (data.form == nullptr) [[likely]]
    copy_bytes(data.base, in.data(), in.size());
  else
    data.scatter(0, in);
}

} // namespace troupe::protocols
