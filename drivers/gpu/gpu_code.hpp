// What can be told of GPUs without loading their runtime.
#pragma once

namespace troupe::drivers {

bool host_has_gpu() noexcept;

/// Whether this process could have device memory: it has loaded a GPU's runtime or driver, or the
/// program has been linked with one.
bool has_gpu_code() noexcept;

} // namespace troupe::drivers
