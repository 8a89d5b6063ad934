#include "actors/services/collective/device_steps.hpp"

#include "actors/transport/staging.hpp"

namespace troupe::actors {

device_steps::device_steps(detail::placement sample, std::uint64_t scratch_bytes)
    : sample_{std::move(sample)} {
  const detail::backing& on = *detail::backing_of(sample_);
  if (scratch_bytes != 0)
    scratch_owner_ = on.gpu->borrow(on.device, false, scratch_bytes);
  scratch_ = {static_cast<std::byte*>(scratch_owner_.get()), scratch_bytes};
}

device_steps::running_step& device_steps::step_at(std::uint32_t index, std::size_t pinned_bytes) {
  running_step& step = running_.try_emplace(index, *detail::backing_of(sample_)).first->second;
  if (step.pinned.size() != pinned_bytes)
    step.pinned = step.task.borrow(true, pinned_bytes);
  return step;
}

/// A kernel reduces into one of its operands. Troupe's own operators all commute.
drivers::gpu_task& device_steps::compute(std::uint32_t index, std::span<std::byte> to,
                                         const std::byte* left, const std::byte* right,
                                         const reducer* how) {
  drivers::gpu_task& task = step_at(index, 0).task;
  if (how != nullptr && right == to.data())
    std::swap(left, right);
  if (!to.empty() && left != to.data())
    task.enqueue({to.data(), left, {.run = to.size()}});
  if (!to.empty() && how != nullptr)
    task.enqueue({to.data(), right, {.run = to.size()}, {}, 0, how->builtin, how->type});
  return task;
}

drivers::gpu_task& device_steps::download(std::uint32_t index, std::span<std::byte> from) {
  running_step& step = step_at(index, from.size());
  step.task.download({from.data(), from.size()}, 0, step.pinned);
  return step.task;
}

drivers::gpu_task& device_steps::upload(std::uint32_t index, std::span<std::byte> to) {
  running_step& step = step_at(index, to.size());
  step.task.upload(step.pinned, {to.data(), to.size()}, 0);
  return step.task;
}

bool device_steps::is_staged(std::uint64_t bytes) noexcept {
  return bytes != 0 &&
         bytes <= std::max<std::uint64_t>(least_planned_bytes, protocols::max_packet_bytes);
}

detail::placement device_steps::memory_for(std::uint32_t index, std::span<std::byte> memory) {
  if (is_staged(memory.size()))
    return {step_at(index, memory.size()).pinned.data(), memory.size()};
  return drivers::place_on(detail::backing_of(sample_)->gpu, memory);
}

} // namespace troupe::actors
