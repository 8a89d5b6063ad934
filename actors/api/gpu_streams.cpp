// Operations that wait for a GPU's stream, and those that it waits for.

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {

std::optional<fault> mark_stream(operation& op, gpu_stream stream,
                                 std::initializer_list<const detail::placement*> data) {
  try {
    std::shared_ptr<drivers::gpu> gpus;
    for (const detail::placement* const each : data)
      if (const detail::backing* const behind = detail::backing_of(*each);
          behind != nullptr && gpus == nullptr)
        gpus = behind->gpu;
    if (gpus == nullptr)
      gpus = drivers::gpu::installed();
    gpus->require_running(stream.handle());
    op.edit_extras().awaits = std::make_shared<precondition>(precondition{
        nullptr, gpus, gpus->runtime().current_device(), gpus->record(stream.handle())});
    return std::nullopt;
  } catch (const error& failure) {
    return fault{errc::gpu_failed, fmt::format("it has a stream, but {}", failure.what())};
  } catch (const drivers::gpu_failure& failure) {
    return fault{
        errc::gpu_failed,
        fmt::format("it cannot wait for its stream, which must be the current device's: {}",
                    failure.what())};
  }
}

/// Device data passes through pinned memory, by copies on the user's own stream. A copy on any
/// other could be stuck behind the wait, since streams share the device's queues.
std::optional<fault> join_stream(operation& op, gpu_stream stream) try {
  const detail::backing* const behind = detail::backing_of(op.where);
  const bool is_staged = detail::is_on_gpu(op.where);
  const std::shared_ptr<drivers::gpu> gpus =
      behind != nullptr && behind->gpu != nullptr ? behind->gpu : drivers::gpu::installed();
  const int device = gpus->runtime().current_device();
  if (is_staged && (behind == nullptr || behind->device != device))
    return fault{errc::invalid_argument,
                 "stream_waits needs a device_span or a strided one, on the current device"};
  const auto task = std::make_shared<drivers::gpu_task>(gpus, device, stream);
  const std::span<std::byte> pinned = task->borrow(true, is_staged ? op.where.size : 0);
  // A receive needs this too, so that a short message leaves the rest of its buffer as it was.
  task->download(op.where, 0, pinned);
  if (auto why = mark_stream(op, stream, {&op.where}))
    return why;
  if (op.is_receive() || !is_staged)
    task->hold_stream();
  if (op.is_receive())
    task->upload(pinned, op.where, 0);
  if (is_staged)
    op.where = {pinned.data(), pinned.size()};
  op.edit_extras().on_gpu = task;
  op.add(follow_up::wake);
  return std::nullopt;
} catch (const std::exception& failure) {
  return fault{errc::gpu_failed, fmt::format("its stream cannot wait for it: {}", failure.what())};
}

} // namespace troupe::actors
