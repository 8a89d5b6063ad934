// Preloaded into the tests of MPI's device pointers, it gives them a real GPU's memory.

#include <cuda_runtime_api.h>

#include <cstdio>

#include "tests/support/preloaded_gpu.hpp"

extern "C" {

void* test_gpu_allocate(std::size_t bytes) {
  void* memory = nullptr;
  cudaMalloc(&memory, bytes);
  return memory;
}

void test_gpu_copy(void* to, const void* from, std::size_t bytes) {
  cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
}

int test_gpu_violations() {
  const cudaError_t last = cudaGetLastError();
  if (last != cudaSuccess)
    std::fprintf(stderr, "%s\n", cudaGetErrorString(last));
  return last != cudaSuccess ? 1 : 0;
}
}
