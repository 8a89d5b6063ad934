// Preloaded into a program, it stands in for a GPU's runtime. Its memory cannot be shared with
// other processes.

#include "tests/support/preloaded_gpu.hpp"

#include <cstdio>

#include "tests/support/test_gpu_runtime.hpp"

namespace {

using troupe::test::test_gpu_runtime;

/// The engine owns it, and never destroys it.
test_gpu_runtime& runtime() {
  static auto* const made = [] {
    auto* const only = new test_gpu_runtime;
    only->seen.refuses_shares = true;
    return only;
  }();
  return *made;
}

} // namespace

extern "C" {

troupe::drivers::gpu_runtime* troupe_make_gpu_runtime(int /*version*/) {
  return &runtime();
}

void* test_gpu_allocate(std::size_t bytes) {
  return runtime().allocate(false, bytes);
}

void test_gpu_copy(void* to, const void* from, std::size_t bytes) {
  std::copy_n(runtime().reach(from), bytes, runtime().reach(to));
}

int test_gpu_violations() {
  const std::lock_guard lock{runtime().mutex};
  for (const std::string& each : runtime().violations)
    std::fprintf(stderr, "%s\n", each.c_str());
  return static_cast<int>(runtime().violations.size());
}
}
