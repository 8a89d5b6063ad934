#include "actors/api/device_operands.hpp"

#include "actors/transport/completion.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "collectives/rank_layout.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {
namespace {

using detail::placement;

bool is_on(const detail::backing& gpu, const placement& data) {
  const detail::backing* const behind = detail::backing_of(data);
  return detail::is_on_gpu(data) && behind != nullptr && behind->gpu == gpu.gpu &&
         behind->device == gpu.device;
}

bool can_run_on(const detail::backing& gpu, const collective_operation& op, const placement& in) {
  const collective_call& call = op.call;
  const auto suits = [&](const placement& data, std::uint64_t bytes) {
    return bytes == 0 || (is_on(gpu, data) && detail::is_one_block(data));
  };
  // A call with counts never goes to a driver.
  const std::uint64_t bytes =
      call.sign.counts != 0 ? std::max(call.input_bytes, call.output_bytes) : call.bytes;
  return op.group->known->settings.gpu_aware.value_or(false) &&
         bytes > collectives::longest_staged && (call.sign.how == 0 || call.combine.builtin) &&
         suits(in, call.input_bytes) && suits(op.where, call.output_bytes);
}

/// The call starts once its input has come down.
void stage(collective_operation& op, const detail::backing& gpu, const placement& in,
           std::uint64_t offset, gpu_stream stream) {
  collective_call& call = op.call;
  const bool gives_output = call.kind == collective_kind::broadcast && op.group->rank == call.root;
  const auto task = std::make_shared<drivers::gpu_task>(gpu.gpu, gpu.device, stream);
  op.edit_extras().on_gpu = task;
  op.add(follow_up::wake);
  const std::uint64_t given = gives_output ? call.output_bytes : call.input_bytes;
  if (given != 0 && in.form != nullptr) {
    const std::span<std::byte> pinned = task->borrow(true, given);
    task->download(in, offset, pinned);
    call.input = pinned.data();
    op.edit_extras().awaits =
        std::make_shared<precondition>(precondition{nullptr, gpu.gpu, gpu.device, task->event()});
  }
  if (gives_output)
    call.output = const_cast<std::byte*>(call.input);
  else if (call.output_bytes != 0 && op.where.form != nullptr)
    call.output = (op.add_details().staged_output = task->borrow(true, call.output_bytes)).data();
}

} // namespace

bool take_device_operands(collective_operation& op, const placement& in, std::uint64_t offset,
                          gpu_stream stream) try {
  collective_call& call = op.call;
  const placement& sample = call.input_bytes != 0 && detail::is_on_gpu(in) ? in : op.where;
  const detail::backing* const gpu = detail::backing_of(sample);
  const auto suits = [&](const placement& data) {
    return data.form == nullptr || is_on(*gpu, data);
  };
  if (gpu == nullptr || !detail::is_on_gpu(sample) || !suits(in) || !suits(op.where) ||
      op.failure() != nullptr || (stream && gpu->gpu->runtime().current_device() != gpu->device))
    return false;
  call.input = call.input_bytes != 0 ? in.base + offset : nullptr;
  call.output = call.output_bytes != 0 ? op.where.base : nullptr;
  if (can_run_on(*gpu, op, in))
    op.add_details().on_device = sample;
  else
    stage(op, *gpu, in, offset, stream);
  return true;
} catch (const drivers::gpu_failure& failure) {
  throw error{errc::gpu_failed, staging_failure(failure.what()).cause};
}

} // namespace troupe::actors
