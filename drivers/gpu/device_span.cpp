// A GPU's memory as a layout. Every copy of the core's goes through a shape, so this is all that
// staging a short message takes.

#include <fmt/format.h>
#include <troupe/device.hpp>
#include <troupe/error.hpp>

#include "drivers/descriptor.hpp"
#include "drivers/gpu/gpu_code.hpp"
#include "drivers/gpu/gpu_task.hpp"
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

  bool is_one_block() const noexcept override { return addresses_.form == nullptr; }

  std::shared_ptr<const shape> narrowed(std::byte* base, std::uint64_t bytes) const override {
    return with({base, bytes});
  }

  std::optional<detail::dma_buf> find_dma_buf(std::byte* base) const override {
    std::call_once(exported_, [&] {
      if (is_pinned() || !is_one_block())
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

  void copy(std::uint64_t offset, std::span<std::byte> host, bool to_host) const try {
    if (!is_one_block() && strides() == nullptr)
      return copy_blocks(offset, host, to_host);
    copies::pattern form;
    if (const detail::given_strides* const given = strides(); given == nullptr) {
      form.dimensions.push_back({addresses_.size, 1});
    } else {
      form.element = given->element_size;
      for (const auto [count, stride] : given->dimensions)
        form.dimensions.push_back({count, stride * given->element_size});
    }
    behind_->gpu->copy_now(behind_->device, addresses_.base, form, offset, host, to_host);
  } catch (const drivers::gpu_failure& failure) {
    behind_->failure = failure.what();
  }

  void copy_blocks(std::uint64_t offset, std::span<std::byte> host, bool to_host) const {
    constexpr std::size_t most_pinned = 1 << 20;
    drivers::gpu_task task{behind_->gpu, behind_->device};
    const std::span<std::byte> room = task.borrow(true, std::min(host.size(), most_pinned));
    for (std::size_t done = 0; done < host.size(); done += room.size()) {
      const std::span<std::byte> pinned = room.first(std::min(room.size(), host.size() - done));
      if (!to_host)
        std::memcpy(pinned.data(), &host[done], pinned.size());
      to_host ? task.download(addresses_, offset + done, pinned)
              : task.upload(pinned, addresses_, offset + done);
      task.await();
      if (to_host)
        std::memcpy(&host[done], pinned.data(), pinned.size());
    }
  }

  detail::placement addresses_;
  std::shared_ptr<const detail::backing> behind_;
  mutable std::once_flag exported_;
  mutable drivers::descriptor dma_file_;
  mutable std::uint64_t dma_offset_ = 0;
};

using location = drivers::gpu_runtime::location;

/// `addresses` begins at `first`, which lies `where`. Throws `gpu_failure` too.
detail::placement on_runtime(const std::shared_ptr<drivers::gpu>& owner,
                             const detail::placement& addresses, const std::byte* first,
                             const location& where) {
  if (where.device >= copies::max_memory_index)
    throw error{errc::limit_exceeded,
                fmt::format("a device_span lies on device {}, and the limit is {} devices",
                            where.device, copies::max_memory_index)};
  const auto behind = std::make_shared<detail::backing>();
  behind->kind = where.kind == location::type::pinned ? memory_kind::pinned : memory_kind::gpu;
  behind->device = std::max(where.device, 0);
  behind->is_managed = where.is_managed;
  behind->gpu = owner;
  // Virtual memory can have several allocations side by side.
  if (const std::uint64_t number = owner->runtime().allocation_at(first);
      addresses.form == nullptr &&
      number == owner->runtime().allocation_at(first + addresses.size - 1))
    behind->allocation = number;
  if (where.kind == location::type::device) {
    const drivers::device_scope on{owner->runtime(), behind->device};
    owner->runtime().make_synchronous(first);
  }
  return {addresses.base, addresses.size, std::make_shared<device_shape>(addresses, behind)};
}

error not_located(const drivers::gpu_failure& failure) {
  return {errc::gpu_failed,
          fmt::format("cannot find where a device_span lies: {}", failure.what())};
}

} // namespace

detail::placement drivers::place_on(const std::shared_ptr<gpu>& owner,
                                    std::span<const std::byte> memory) {
  auto* const base = const_cast<std::byte*>(memory.data());
  if (memory.empty() || base == nullptr)
    return {base, memory.size()};
  try {
    const location where = owner->runtime().locate(base);
    if (where.kind == location::type::unknown ||
        owner->runtime().locate(&memory.back()).kind != where.kind)
      throw error{
          errc::invalid_argument,
          fmt::format("the {} bytes of a device_span are not all memory that the GPU's runtime has "
                      "allocated; pass host memory as a range",
                      memory.size())};
    return on_runtime(owner, {base, memory.size()}, base, where);
  } catch (const gpu_failure& failure) {
    throw not_located(failure);
  }
}

detail::placement drivers::locate_on(const std::shared_ptr<gpu>& owner,
                                     const detail::placement& data) try {
  if (data.size == 0 || detail::backing_of(data) != nullptr || detail::is_on_gpu(data))
    return data;
  const std::byte* const first = data.block_at(0).data();
  const location where = owner->runtime().locate(first);
  if (where.kind != location::type::device)
    return data;
  if (const location last = owner->runtime().locate(data.block_at(data.size - 1).data());
      last.kind != where.kind || last.device != where.device)
    throw error{errc::invalid_argument,
                fmt::format("a buffer of {} bytes starts on GPU {}, but does not end there",
                            data.size, where.device)};
  return on_runtime(owner, data, first, where);
} catch (const gpu_failure& failure) {
  throw not_located(failure);
}

detail::placement detail::locate_anywhere(const placement& data) {
  if (!drivers::has_started_gpu())
    return data;
  static const std::shared_ptr<drivers::gpu>* const found =
      []() -> const std::shared_ptr<drivers::gpu>* {
    try {
      return &drivers::gpu::installed();
    } catch (const error&) {
      return nullptr;
    }
  }();
  return found != nullptr ? drivers::locate_on(*found, data) : data;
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
