// A GPU's memory as a layout. Every copy of the core's goes through a shape, so this is all that
// staging a short message takes.

#include <fmt/format.h>
#include <troupe/device.hpp>
#include <troupe/error.hpp>

#include "drivers/descriptor.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/copies/paths.hpp"
#include "protocols/shape.hpp"

namespace troupe {
namespace {

class device_shape final : public detail::shape {
public:
  /// `addresses` describes the memory as if it were the host's.
  device_shape(detail::placement addresses, std::shared_ptr<const detail::backing> behind)
      : addresses_{std::move(addresses)}, behind_{std::move(behind)} {}

  void gather(std::byte* /*base*/, std::uint64_t offset, std::span<std::byte> out) const override {
    is_pinned() ? addresses_.gather(offset, out) : copy(offset, out, true);
  }

  void scatter(std::byte* /*base*/, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    is_pinned() ? addresses_.scatter(offset, in)
                : copy(offset, {const_cast<std::byte*>(in.data()), in.size()}, false);
  }

  std::span<std::byte> block_at(std::byte* /*base*/, std::uint64_t offset) const override {
    return addresses_.block_at(offset);
  }

  address_space memory() const override {
    return is_pinned() ? address_space::host : behind_->gpu->space();
  }
  const detail::backing* backed_by() const noexcept override { return behind_.get(); }

  const detail::given_strides* strides() const noexcept override {
    return addresses_.form != nullptr ? addresses_.form->strides() : nullptr;
  }

  std::shared_ptr<const shape> narrowed(std::byte* base, std::uint64_t bytes) const override {
    return with({base, bytes});
  }

  std::optional<detail::dma_buf> find_dma_buf(std::byte* base) const override {
    std::call_once(exported_, [&] {
      if (is_pinned() || strides() != nullptr)
        return;
      try {
        const drivers::device_scope on{behind_->gpu->runtime(), behind_->device};
        if (const auto pages = behind_->gpu->runtime().export_dma_buf({base, addresses_.size})) {
          dma_file_ = drivers::descriptor{pages->descriptor};
          dma_offset_ = pages->offset;
        }
      } catch (const drivers::gpu_failure& failure) {
        behind_->failure = failure.what();
      }
    });
    return dma_file_ ? std::optional{detail::dma_buf{dma_file_.get(), dma_offset_}} : std::nullopt;
  }

  std::shared_ptr<const shape> with(detail::placement addresses) const {
    return std::make_shared<device_shape>(std::move(addresses), behind_);
  }

private:
  bool is_pinned() const noexcept { return behind_->kind == memory_kind::pinned; }

  void copy(std::uint64_t offset, std::span<std::byte> host, bool to_host) const {
    copies::pattern form;
    if (const detail::given_strides* const given = strides(); given == nullptr) {
      form.dimensions.push_back({addresses_.size, 1});
    } else {
      form.element = given->element_size;
      for (const auto [count, stride] : given->dimensions)
        form.dimensions.push_back({count, stride * given->element_size});
    }
    try {
      behind_->gpu->copy_now(behind_->device, addresses_.base, form, offset, host, to_host);
    } catch (const drivers::gpu_failure& failure) {
      behind_->failure = failure.what();
    }
  }

  detail::placement addresses_;
  std::shared_ptr<const detail::backing> behind_;
  mutable std::once_flag exported_;
  mutable drivers::descriptor dma_file_;
  mutable std::uint64_t dma_offset_ = 0;
};

} // namespace

detail::placement drivers::place_on(const std::shared_ptr<gpu>& owner,
                                    std::span<const std::byte> memory) {
  auto* const base = const_cast<std::byte*>(memory.data());
  if (memory.empty() || base == nullptr)
    return {base, memory.size()};
  using type = gpu_runtime::location::type;
  try {
    const auto [kind, device] = owner->runtime().locate(base);
    if (kind == type::unknown || owner->runtime().locate(&memory.back()).kind != kind)
      throw error{
          errc::invalid_argument,
          fmt::format("the {} bytes of a device_span are not all memory that the GPU's runtime has "
                      "allocated; pass host memory as a range",
                      memory.size())};
    if (device >= copies::max_memory_index)
      throw error{errc::limit_exceeded,
                  fmt::format("a device_span lies on device {}, and the limit is {} devices",
                              device, copies::max_memory_index)};
    if (kind == type::device) {
      const device_scope on{owner->runtime(), std::max(device, 0)};
      owner->runtime().make_synchronous(base);
    }
    const auto behind = std::make_shared<detail::backing>();
    behind->kind = kind == type::pinned ? memory_kind::pinned : memory_kind::gpu;
    behind->device = std::max(device, 0);
    behind->gpu = owner;
    return {base, memory.size(),
            std::make_shared<device_shape>(detail::placement{base, memory.size()}, behind)};
  } catch (const gpu_failure& failure) {
    throw error{errc::gpu_failed,
                fmt::format("cannot find where a device_span lies: {}", failure.what())};
  }
}

detail::placement detail::place_on_device(std::span<const std::byte> memory) {
  return drivers::place_on(drivers::gpu::installed(), memory);
}

detail::placement detail::stride_on_device(const placement& whole, std::size_t element_size,
                                           std::span<const dimension> dimensions) {
  if (!is_one_block(whole))
    throw error{errc::invalid_argument,
                "strided takes a range or a device_span, and no other layout"};
  placement addresses = place_strided({whole.base, whole.size}, element_size, dimensions);
  if (const auto* const device = dynamic_cast<const device_shape*>(whole.form.get());
      device != nullptr && addresses.size != 0)
    return {addresses.base, addresses.size, device->with(addresses)};
  return addresses;
}

} // namespace troupe
