// What a program finds by `dlsym` when preloaded_gpu.cpp stands in for its GPU.
#pragma once

#include <cstddef>

extern "C" {

/// Memory on which the host faults. It lasts as long as the process.
[[gnu::visibility("default")]] void* test_gpu_allocate(std::size_t bytes);

/// Where the host finds the byte at `address`.
[[gnu::visibility("default")]] void* test_gpu_reach(const void* address);

/// Prints the calls that a real runtime would have refused, and returns their number.
[[gnu::visibility("default")]] int test_gpu_violations();
}
