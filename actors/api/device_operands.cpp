#include "actors/api/device_operands.hpp"

#include "actors/transport/completion.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "collectives/rank_layout.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {
namespace {

using detail::placement;

/// Null unless `data` lies on a device of a runtime.
const detail::backing* gpu_of(const placement& data) {
  return detail::is_on_gpu(data) ? detail::backing_of(data) : nullptr;
}

bool is_on(const detail::backing& gpu, const placement& data) {
  const detail::backing* const behind = gpu_of(data);
  return behind != nullptr && behind->gpu == gpu.gpu && behind->device == gpu.device;
}

/// Work for `gpu`, on the user's `stream` if that is the same device's.
std::shared_ptr<drivers::gpu_task> task_on(const detail::backing& gpu, gpu_stream stream) {
  const bool is_its = stream && gpu.gpu->runtime().current_device() == gpu.device;
  return std::make_shared<drivers::gpu_task>(gpu.gpu, gpu.device, is_its ? stream : gpu_stream{});
}

bool can_run_on(const detail::backing& gpu, const collective_operation& op, const placement& in) {
  const collective_call& call = op.call;
  const auto suits = [&](const placement& data, std::uint64_t bytes) {
    return bytes == 0 || (is_on(gpu, data) && detail::is_one_block(data));
  };
  return op.group->known->settings.gpu_aware.value_or(false) &&
         call.bytes > collectives::longest_staged && (call.sign.how == 0 || call.combine.builtin) &&
         suits(in, call.input_bytes) && suits(op.where, call.output_bytes);
}

/// The call starts once its input has been copied to pinned memory.
void stage_input(collective_operation& op, const std::shared_ptr<drivers::gpu_task>& task,
                 const placement& in, std::uint64_t offset, std::uint64_t bytes) {
  const detail::backing& gpu = *gpu_of(in);
  const std::span<std::byte> pinned = task->borrow(true, bytes);
  op.edit_extras().on_gpu = task;
  task->download(in, offset, pinned);
  op.call.input = pinned.data();
  op.edit_extras().awaits =
      std::make_shared<precondition>(precondition{nullptr, gpu.gpu, gpu.device, task->event()});
}

/// The result is copied to the device once the call has succeeded.
void stage_output(collective_operation& op, const detail::backing& gpu, const placement& in) {
  collective_extras& more = op.add_details();
  std::shared_ptr<drivers::gpu_task>& first = op.edit_extras().on_gpu;
  more.output_task = first != nullptr && is_on(gpu, in) ? first : task_on(gpu, {});
  if (first == nullptr)
    first = more.output_task;
  more.staged_output = more.output_task->borrow(true, op.call.output_bytes);
  op.call.output = more.staged_output.data();
}

} // namespace

ready_operands take_device_operands(collective_operation& op, const placement& in,
                                    std::uint64_t offset, gpu_stream stream) try {
  collective_call& call = op.call;
  const bool gives_output = op.gives_output();
  const std::uint64_t given = gives_output ? call.output_bytes : call.input_bytes;
  const detail::backing* const source = given != 0 ? gpu_of(in) : nullptr;
  const detail::backing* const target = call.output_bytes != 0 ? gpu_of(op.where) : nullptr;
  if ((source == nullptr && target == nullptr) || op.failure() != nullptr)
    return {};
  call.input = call.input_bytes != 0 ? in.base + offset : nullptr;
  call.output = call.output_bytes != 0 ? op.where.base : nullptr;
  if (can_run_on(source != nullptr ? *source : *target, op, in)) {
    op.add_details().on_device = source != nullptr ? in : op.where;
    return {true, true};
  }
  op.add(follow_up::wake);
  ready_operands ready{given == 0 || in.form == nullptr,
                       call.output_bytes == 0 || op.where.form == nullptr};
  // A copy on another device than the stream's could not be ordered behind that stream's work.
  if (const auto task = source != nullptr ? task_on(*source, stream) : nullptr;
      task != nullptr && (!stream || task->is_on_users_stream())) {
    stage_input(op, task, in, offset, given);
    ready.input = true;
  }
  if (gives_output) {
    call.output = const_cast<std::byte*>(call.input);
    ready.output = ready.input;
  } else if (target != nullptr) {
    stage_output(op, *target, in);
    ready.output = true;
  }
  return ready;
} catch (const drivers::gpu_failure& failure) {
  throw error{errc::gpu_failed, staging_failure(failure.what()).cause};
}

} // namespace troupe::actors
