// Operations that wait for a GPU's stream.

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "drivers/gpu/gpu.hpp"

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

} // namespace troupe::actors
