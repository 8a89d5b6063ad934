// A libcuda.so.1 with no device, which only knows whether it has been initialised.

#include <atomic>

namespace {

std::atomic<bool> is_initialised = false;

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
extern "C" int cuInit(unsigned /*flags*/) {
  is_initialised = true;
  return 0;
}

extern "C" int cuDeviceGetCount(int* count) {
  constexpr int not_initialised = 3;
  *count = 0;
  return is_initialised ? 0 : not_initialised;
}
// NOLINTEND(readability-identifier-naming)
