// What a program finds by `dlsym` when preloaded_gpu.cpp stands in for its GPU, or when
// tests/gpu/cuda_memory.cpp gives it a real one.
#pragma once

#include <cstddef>

extern "C" {

/// Memory on which the host faults. It lasts as long as the process.
[[gnu::visibility("default")]] void* test_gpu_allocate(std::size_t bytes);

/// Either end may be a device's.
[[gnu::visibility("default")]] void test_gpu_copy(void* to, const void* from, std::size_t bytes);

/// Prints the calls that a real runtime would have refused, and returns their number.
[[gnu::visibility("default")]] int test_gpu_violations();
}
