// Loads CUDA's driver from the path in its argument, and then starts it, as a Python program would.
// It needs a process of its own, since neither can be undone.

#include <dlfcn.h>

#include <array>
#include <cstdio>

#include "drivers/gpu/gpu_code.hpp"

int main(int /*argc*/, char** argv) {
  using troupe::drivers::has_started_gpu;
  std::array<bool, 3> answers{has_started_gpu()};
  void* const driver = ::dlopen(argv[1], RTLD_NOW);
  answers[1] = has_started_gpu();
  reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"))(0);
  answers[2] = has_started_gpu();
  std::printf("absent %d, loaded %d, started %d\n", answers[0] ? 1 : 0, answers[1] ? 1 : 0,
              answers[2] ? 1 : 0);
  return answers == std::array{false, false, true} ? 0 : 1;
}
