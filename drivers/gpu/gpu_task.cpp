#include "drivers/gpu/gpu_task.hpp"

#include <atomic>

namespace troupe::drivers {
namespace {

/// The runs of `data` from `offset` on that are equally long and evenly spaced, within `most`
/// bytes. Their offsets are in `from`, and count from address 0.
copies::box next_runs(const detail::placement& data, std::uint64_t offset, std::uint64_t most) {
  const auto address_of = [](std::span<std::byte> block) {
    return reinterpret_cast<std::uint64_t>(block.data());
  };
  const std::span<std::byte> first = data.block_at(offset);
  copies::box runs{.from = address_of(first), .run = std::min(first.size(), most)};
  for (; runs.bytes() + runs.run <= most; ++runs.rows.count) {
    const std::span<std::byte> next = data.block_at(offset + runs.bytes());
    const std::uint64_t stride =
        runs.rows.count == 1 ? address_of(next) - runs.from : runs.rows.from_stride;
    if (next.size() < runs.run || address_of(next) <= runs.from ||
        address_of(next) != runs.from + runs.rows.count * stride)
      break;
    runs.rows.from_stride = stride;
  }
  return runs;
}

} // namespace

gpu_task::gpu_task(std::shared_ptr<gpu> owner, int device, gpu_stream stream)
    : gpu_{std::move(owner)}, device_{device}, is_users_{stream}, stream_{stream ? stream.handle()
                                                                                 : gpu_->own_stream(
                                                                                       device)} {
  if (stream)
    gpu_->require_running(stream_);
}

gpu_task::~gpu_task() {
  release_stream();
  if (event_ != nullptr)
    gpu_->keep_until(device_, std::move(event_), std::move(memory_));
}

void gpu_task::leave_users_stream() {
  if (std::exchange(is_users_, false))
    stream_ = gpu_->own_stream(device_);
}

std::span<std::byte> gpu_task::borrow(bool pinned, std::size_t bytes) {
  return {static_cast<std::byte*>(memory_.emplace_back(gpu_->borrow(device_, pinned, bytes)).get()),
          bytes};
}

template <class Work>
void gpu_task::submit(Work work) {
  const device_scope on{gpu_->runtime(), device_};
  try {
    work();
  } catch (const gpu_failure&) {
    event_ = gpu_->record(stream_);
    throw;
  }
  event_ = gpu_->record(stream_);
}

void gpu_task::download(const detail::placement& data, std::uint64_t offset,
                        std::span<std::byte> pinned) {
  copy(data, offset, pinned, true);
}

void gpu_task::upload(std::span<std::byte> pinned, const detail::placement& data,
                      std::uint64_t offset) {
  copy(data, offset, pinned, false);
}

void gpu_task::copy(const detail::placement& data, std::uint64_t offset,
                    std::span<std::byte> pinned, bool to_host) {
  submit([&] {
    for (std::uint64_t done = 0; done < pinned.size();) {
      copies::box part = next_runs(data, offset + done, pinned.size() - done);
      auto* const far = std::bit_cast<std::byte*>(std::exchange(part.from, 0));
      part.rows.to_stride = part.rows.count > 1 ? part.run : 0;
      if (!to_host)
        std::swap(part.rows.from_stride, part.rows.to_stride);
      gpu_->runtime().enqueue(stream_,
                              {to_host ? &pinned[done] : far, to_host ? far : &pinned[done], part});
      done += part.bytes();
    }
  });
}

void gpu_task::enqueue(const gpu_work& work) {
  submit([&] { gpu_->runtime().enqueue(stream_, work); });
}

void gpu_task::hold_stream() {
  hold_flag_ = new (borrow(true, sizeof *hold_flag_).data()) std::uint32_t{0};
  submit([&] { gpu_->runtime().hold(stream_, hold_flag_); });
}

/// The device must see all that the host has written before it sees the word.
void gpu_task::release_stream() noexcept {
  if (hold_flag_ != nullptr)
    std::atomic_ref{*std::exchange(hold_flag_, nullptr)}.store(1);
}

bool gpu_task::has_finished() {
  if (event_ != nullptr && gpu_->has_happened(device_, event_))
    event_ = nullptr;
  return event_ == nullptr;
}

void gpu_task::await() {
  if (event_ == nullptr)
    return;
  const device_scope on{gpu_->runtime(), device_};
  gpu_->runtime().await(std::exchange(event_, nullptr).get());
}

} // namespace troupe::drivers
