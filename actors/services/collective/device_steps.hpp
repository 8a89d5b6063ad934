#pragma once

#include <map>

#include "actors/services/collective/operation.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {

/// A schedule actor's part for a call whose buffers lie on a GPU. Reductions and copies become that
/// device's work. Long transfers go by planned copies, and short ones through pinned memory. Its
/// calls throw `gpu_failure`.
class device_steps {
public:
  /// `sample` is one block of the device's memory.
  device_steps(detail::placement sample, std::uint64_t scratch_bytes);

  std::byte* scratch() const noexcept { return scratch_.data(); }

  // These return the task of step `index`, which the caller waits for.

  /// Sets `to` to `left` combined with `right`; or to `left`, if there is no `how`.
  drivers::gpu_task& compute(std::uint32_t index, std::span<std::byte> to, const std::byte* left,
                             const std::byte* right, const reducer* how);
  drivers::gpu_task& download(std::uint32_t index, std::span<std::byte> from);
  drivers::gpu_task& upload(std::uint32_t index, std::span<std::byte> to);

  /// Whether a transfer of `bytes` needs `download` before it, or `upload` after it.
  static bool is_staged(std::uint64_t bytes) noexcept;

  /// What the transfer of step `index` is given in place of `memory`.
  detail::placement memory_for(std::uint32_t index, std::span<std::byte> memory);

  void end(std::uint32_t index) noexcept { running_.erase(index); }

private:
  struct running_step {
    explicit running_step(const detail::backing& on) : task{on.gpu, on.device} {}

    drivers::gpu_task task;
    std::span<std::byte> pinned;
  };

  running_step& step_at(std::uint32_t index, std::size_t pinned_bytes);

  detail::placement sample_;
  drivers::gpu::handle scratch_owner_;
  std::span<std::byte> scratch_;
  std::map<std::uint32_t, running_step> running_;
};

} // namespace troupe::actors
