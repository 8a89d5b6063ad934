#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>
#include <troupe/error.hpp>
#include <troupe/layout.hpp>

#include "protocols/copy.hpp"
#include "protocols/rows.hpp"
#include "protocols/shape.hpp"

namespace troupe::detail {
namespace {

/// Copies between a layout's memory and packed bytes; packed bytes that are const are the source.
void transfer(std::byte* placed, std::byte* packed, std::size_t bytes) {
  std::memcpy(packed, placed, bytes);
}

void transfer(std::byte* placed, const std::byte* packed, std::size_t bytes) {
  std::memcpy(placed, packed, bytes);
}

class block_list final : public shape {
public:
  struct block {
    std::uint64_t offset;
    std::span<std::byte> bytes;
  };

  explicit block_list(std::vector<block> blocks) : blocks_{std::move(blocks)} {}

  void gather(std::byte* /*base*/, std::uint64_t offset, std::span<std::byte> out) const override {
    walk(offset, out);
  }

  void scatter(std::byte* /*base*/, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    walk(offset, in);
  }

  std::span<std::byte> block_at(std::byte* /*base*/, std::uint64_t offset) const override {
    const auto found = find(offset);
    return found->bytes.subspan(offset - found->offset);
  }

private:
  std::vector<block>::const_iterator find(std::uint64_t offset) const {
    return std::prev(std::ranges::upper_bound(blocks_, offset, {}, &block::offset));
  }

  template <class Byte>
  void walk(std::uint64_t offset, std::span<Byte> packed) const {
    for (auto at = find(offset); !packed.empty(); ++at) {
      const auto rest = at->bytes.subspan(offset - at->offset);
      const std::size_t bytes = std::min(rest.size(), packed.size());
      transfer(rest.data(), packed.data(), bytes);
      packed = packed.subspan(bytes);
      offset += bytes;
    }
  }

  std::vector<block> blocks_;
};

/// Equal blocks on a grid. Strides are in bytes here, and the innermost dimension comes first.
class grid final : public shape {
public:
  grid(std::size_t block, std::vector<dimension> dimensions, given_strides given)
      : block_{block}, dimensions_{std::move(dimensions)}, given_{std::move(given)} {}

  const given_strides* strides() const noexcept override { return &given_; }

  void gather(std::byte* base, std::uint64_t offset, std::span<std::byte> out) const override {
    walk(base, offset, out);
  }

  void scatter(std::byte* base, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    walk(base, offset, in);
  }

  std::span<std::byte> block_at(std::byte* base, std::uint64_t offset) const override {
    std::uint64_t index = offset / block_;
    for (const auto [count, stride] : dimensions_) {
      base += index % count * stride;
      index /= count;
    }
    return std::span{base, block_}.subspan(offset % block_);
  }

private:
  template <class Byte>
  void walk(std::byte* base, std::uint64_t offset, std::span<Byte> packed) const {
    const std::uint64_t row_length = dimensions_.front().count;
    while (!packed.empty()) {
      const auto first = block_at(base, offset);
      std::size_t bytes = std::min(first.size(), packed.size());
      if (bytes < block_) {
        transfer(first.data(), packed.data(), bytes);
      } else {
        const std::size_t count =
            std::min(row_length - offset / block_ % row_length, packed.size() / block_);
        protocols::copy_row(
            {first.data(), block_, count, static_cast<std::ptrdiff_t>(dimensions_.front().stride)},
            packed.data());
        bytes = count * block_;
      }
      packed = packed.subspan(bytes);
      offset += bytes;
    }
  }

  std::size_t block_;
  std::vector<dimension> dimensions_;
  given_strides given_;
};

/// Returns the number of elements that `dimensions` select among `available`.
std::uint64_t checked_count(std::span<const dimension> dimensions, std::uint64_t available,
                            std::size_t element_size) {
  if (dimensions.size() > max_dimensions)
    throw error{errc::limit_exceeded,
                fmt::format("a strided layout has {} dimensions; the limit is {}",
                            dimensions.size(), max_dimensions)};
  if (std::ranges::any_of(dimensions, [](dimension each) { return each.count == 0; }))
    return 0;
  std::uint64_t bytes = element_size;
  std::uint64_t last = 0;
  for (const auto [count, stride] : dimensions) {
    std::uint64_t reach = 0;
    if (__builtin_mul_overflow(bytes, count, &bytes) ||
        __builtin_mul_overflow(count - 1, stride, &reach) ||
        __builtin_add_overflow(last, reach, &last))
      throw error{errc::invalid_argument,
                  fmt::format("a strided layout overflows 64 bits at count {} and stride {}", count,
                              stride)};
  }
  if (last >= available)
    throw error{errc::invalid_argument,
                fmt::format("a strided layout reaches element {}, but its range has only {}", last,
                            available)};
  return bytes / element_size;
}

} // namespace

void placement::gather(std::uint64_t offset, std::span<std::byte> out) const noexcept {
  if (form == nullptr)
    protocols::copy_bytes(out.data(), base + offset, out.size());
  else
    form->gather(base, offset, out);
}

void placement::scatter(std::uint64_t offset, std::span<const std::byte> in) const noexcept {
  if (form == nullptr)
    protocols::copy_bytes(base + offset, in.data(), in.size());
  else
    form->scatter(base, offset, in);
}

std::span<std::byte> placement::block_at(std::uint64_t offset) const noexcept {
  return form == nullptr ? std::span{base, size}.subspan(offset) : form->block_at(base, offset);
}

address_space placement::memory() const noexcept {
  return form == nullptr ? address_space::host : form->memory();
}

placement placement::part(std::uint64_t offset, std::uint64_t bytes) const {
  return offset == 0 && bytes == size ? *this : part_of(*this, offset, bytes);
}

void require_host_memory(const placement& part) {
  if (part.memory() != address_space::host)
    throw error{errc::invalid_argument, "a device_span cannot be part of another layout"};
}

placement place_blocks(std::span<const std::span<const std::byte>> blocks) {
  std::vector<block_list::block> merged;
  std::uint64_t size = 0;
  for (const auto block : blocks) {
    if (block.empty())
      continue;
    auto* const start = const_cast<std::byte*>(block.data());
    if (!merged.empty() && merged.back().bytes.data() + merged.back().bytes.size() == start)
      merged.back().bytes = {merged.back().bytes.data(), merged.back().bytes.size() + block.size()};
    else
      merged.push_back({size, {start, block.size()}});
    size += block.size();
  }
  if (merged.size() <= 1)
    return {merged.empty() ? nullptr : merged.front().bytes.data(), size};
  return {nullptr, size, std::make_shared<block_list>(std::move(merged))};
}

placement place_strided(std::span<const std::byte> memory, std::size_t element_size,
                        std::span<const dimension> dimensions) {
  const std::uint64_t size =
      checked_count(dimensions, memory.size() / element_size, element_size) * element_size;
  if (size == 0)
    return {};
  // Dimensions that continue one another merge, so that blocks and rows are as long as they can be.
  std::size_t block = element_size;
  std::vector<dimension> merged;
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile views::reverse.
  for (auto each = dimensions.rbegin(); each != dimensions.rend(); ++each) {
    const std::uint64_t stride = each->stride * element_size;
    if (each->count == 1)
      continue;
    if (merged.empty() && stride == block)
      block *= each->count;
    else if (!merged.empty() && stride == merged.back().count * merged.back().stride)
      merged.back().count *= each->count;
    else
      merged.push_back({each->count, stride});
  }
  auto* const base = const_cast<std::byte*>(memory.data());
  if (merged.empty())
    return {base, size};
  return {base, size,
          std::make_shared<grid>(
              block, std::move(merged),
              given_strides{element_size, {dimensions.begin(), dimensions.end()}, memory.size()})};
}

} // namespace troupe::detail
