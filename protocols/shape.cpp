#include "protocols/shape.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

class part_shape final : public shape {
public:
  part_shape(placement whole, std::uint64_t start, std::uint64_t bytes) noexcept
      : whole_{std::move(whole)}, start_{start}, bytes_{bytes} {}

  void gather(std::byte* /*base*/, std::uint64_t offset, std::span<std::byte> out) const override {
    whole_.gather(start_ + offset, out);
  }

  void scatter(std::byte* /*base*/, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    whole_.scatter(start_ + offset, in);
  }

  std::span<std::byte> block_at(std::byte* /*base*/, std::uint64_t offset) const override {
    const std::span<std::byte> block = whole_.block_at(start_ + offset);
    return block.first(std::min(block.size(), bytes_ - offset));
  }

  memory_kind memory() const override { return whole_.memory(); }

private:
  placement whole_;
  std::uint64_t start_;
  std::uint64_t bytes_;
};

} // namespace

placement part_of(const placement& whole, std::uint64_t offset, std::uint64_t bytes) {
  if (bytes == 0)
    return {};
  if (whole.form == nullptr)
    return {whole.base + offset, bytes};
  return {whole.base, bytes, std::make_shared<part_shape>(whole, offset, bytes)};
}

} // namespace troupe::detail
