#include "protocols/shape.hpp"

#include <algorithm>
#include <exception>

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

  address_space memory() const override { return whole_.memory(); }

private:
  placement whole_;
  std::uint64_t start_;
  std::uint64_t bytes_;
};

/// The shape of a file or of objects. A region's rights keep every message from reaching it.
class sealed_shape final : public shape {
public:
  explicit sealed_shape(std::unique_ptr<const backing> behind) noexcept
      : behind_{std::move(behind)} {}

  bool is_one_block() const noexcept override { return true; }

  void gather(std::byte* /*base*/, std::uint64_t /*offset*/,
              std::span<std::byte> /*out*/) const override {
    std::terminate();
  }
  void scatter(std::byte* /*base*/, std::uint64_t /*offset*/,
               std::span<const std::byte> /*in*/) const override {
    std::terminate();
  }
  std::span<std::byte> block_at(std::byte* /*base*/, std::uint64_t /*offset*/) const override {
    std::terminate();
  }
  const backing* backed_by() const noexcept override { return behind_.get(); }

private:
  std::unique_ptr<const backing> behind_;
};

} // namespace

placement place_for_copies(std::byte* base, std::uint64_t bytes,
                           std::unique_ptr<const backing> behind) {
  return {base, bytes, std::make_shared<sealed_shape>(std::move(behind))};
}

placement place_objects(std::span<const std::byte> memory, erased_serializer how) {
  if (!how.write || !how.read)
    throw error{errc::invalid_argument, "a serializer needs both its functions, write and read"};
  auto behind = std::make_unique<backing>();
  behind->objects = std::move(how);
  return place_for_copies(const_cast<std::byte*>(memory.data()), memory.size(), std::move(behind));
}

placement part_of(const placement& whole, std::uint64_t offset, std::uint64_t bytes) {
  if (bytes == 0)
    return {};
  if (whole.form == nullptr)
    return {whole.base + offset, bytes};
  if (is_one_block(whole))
    return {whole.base + offset, bytes, whole.form->narrowed(whole.base + offset, bytes)};
  return {whole.base, bytes, std::make_shared<part_shape>(whole, offset, bytes)};
}

} // namespace troupe::detail
