#include "protocols/copies/movers.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <troupe/copy.hpp>

#include "protocols/copy.hpp"

namespace troupe::copies {
namespace {

/// Calls `move` with the addresses of each run. If planes lie closer than rows, as in a transpose,
/// a few rows at a time go through all planes, so that each cache line is fetched once.
template <class Move>
void for_each_tiled(std::byte* to, const std::byte* from, const box& part, Move move) noexcept {
  const box::axis rows = part.rows;
  const box::axis planes = part.planes;
  const bool crosses = planes.count > 1 && part.run < 64 &&
                       (planes.from_stride < rows.from_stride || planes.to_stride < rows.to_stride);
  const std::uint64_t tile = crosses ? 16 : rows.count;
  for (std::uint64_t first = 0; first < rows.count; first += tile) {
    const std::uint64_t last = std::min(first + tile, rows.count);
    for (std::uint64_t plane = 0; plane < planes.count; ++plane) {
      std::byte* const out = to + part.to + planes.to_at(plane);
      const std::byte* const in = from + part.from + planes.from_at(plane);
      if (rows.is_indexed())
        for (std::uint64_t row = first; row < last; ++row)
          move(out + rows.to_at(row), in + rows.from_at(row));
      else
        for (std::uint64_t row = first; row < last; ++row)
          move(out + row * rows.to_stride, in + row * rows.from_stride);
    }
  }
}

/// A size known to the compiler spares each run a call.
template <std::size_t Run, std::size_t... Others>
bool copy_short_runs(std::byte* to, const std::byte* from, const box& part) noexcept {
  if (part.run == Run)
    for_each_tiled(to, from, part,
                   [](std::byte* out, const std::byte* in) { std::memcpy(out, in, Run); });
  else if constexpr (sizeof...(Others) != 0)
    return copy_short_runs<Others...>(to, from, part);
  return part.run == Run;
}

} // namespace

void copy_box(std::byte* to, const std::byte* from, const box& part, bool uncached) noexcept {
  if (copy_short_runs<1, 2, 4, 8, 16, 32, 64>(to, from, part))
    return;
  uncached = uncached && part.run >= 16 << 10;
  for_each_tiled(to, from, part, [uncached, run = part.run](std::byte* out, const std::byte* in) {
    uncached ? protocols::copy_uncached(out, {in, run}) : protocols::copy_bytes(out, in, run);
  });
}

void reduce_box(std::byte* to, const std::byte* from, const box& part,
                const reducer& combine) noexcept {
  for_each_tiled(to, from, part, [&](std::byte* out, const std::byte* in) {
    std::ignore = combine(out, out, in, part.run);
  });
}

void fill_box(std::byte* to, std::span<const std::byte> value, std::size_t phase,
              const box& part) noexcept {
  std::array<std::byte, 32 * max_fill_bytes>
      sample; // NOLINT(cppcoreguidelines-pro-type-member-init)
  const std::size_t length = std::min(part.run, sample.size() / value.size() * value.size());
  std::size_t made = std::min(length, value.size());
  for (std::size_t at = 0; at < made; ++at)
    sample.at(at) = value[(phase + at) % value.size()];
  for (; made < length; made *= 2)
    std::memcpy(&sample.at(made), sample.data(), std::min(made, length - made));
  part.for_each_run([&](std::uint64_t /*from*/, std::uint64_t offset) {
    for (std::uint64_t at = 0; at < part.run; at += length)
      protocols::copy_bytes(to + offset + at, sample.data(), std::min(length, part.run - at));
  });
}

} // namespace troupe::copies
