#include <troupe/device.hpp>
#include <troupe/error.hpp>

#include "protocols/shape.hpp"

namespace troupe::detail {
namespace {

/// Every copy of the core's goes through a shape, so this is all that staging takes.
class device_block final : public shape {
public:
  device_block(std::size_t size, device owner) : size_{size}, owner_{std::move(owner)} {}

  void gather(std::byte* base, std::uint64_t offset, std::span<std::byte> out) const override {
    owner_.copy(out.data(), base + offset, out.size());
  }

  void scatter(std::byte* base, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    owner_.copy(base + offset, in.data(), in.size());
  }

  std::span<std::byte> block_at(std::byte* base, std::uint64_t offset) const override {
    return std::span{base, size_}.subspan(offset);
  }

  memory_kind memory() const override { return owner_.kind; }

  std::optional<dma_buf> find_dma_buf(std::byte* base) const override {
    return owner_.find_dma_buf ? owner_.find_dma_buf({base, size_}) : std::nullopt;
  }

private:
  std::size_t size_;
  device owner_;
};

} // namespace

placement place_on_device(std::span<const std::byte> memory, device owner) {
  if (!owner.copy)
    throw error{errc::invalid_argument, "a device_span needs its device's copy function"};
  auto* const base = const_cast<std::byte*>(memory.data());
  if (memory.empty() || base == nullptr)
    return {base, memory.size()};
  return {base, memory.size(), std::make_shared<device_block>(memory.size(), std::move(owner))};
}

} // namespace troupe::detail
