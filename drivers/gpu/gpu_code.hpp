// What can be told of GPUs without loading their runtime.
#pragma once

namespace troupe::drivers {

bool host_has_gpu() noexcept;

/// Whether this process could have device memory: it has loaded a GPU's runtime or driver, or the
/// program has been linked with one, or is an interpreter on a host with a GPU.
bool has_gpu_code() noexcept;

/// Whether the program may hold device memory by now. Asking does not start CUDA's driver, which
/// would fix the visible devices, and keep them from children that the program forks. HIP cannot be
/// asked, so it counts as started once it is loaded.
bool has_started_gpu() noexcept;

} // namespace troupe::drivers
