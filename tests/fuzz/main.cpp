// libFuzzer's way in. FUZZ_TARGET names the target.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/targets.hpp"

namespace {

using namespace troupe::fuzz;

auto chosen_target() {
  const char* const name = std::getenv("FUZZ_TARGET");
  if (name != nullptr && targets.contains(name))
    return targets.at(name);
  for (const auto& each : targets)
    std::fprintf(stderr, "the target can be %s\n", each.first.c_str());
  std::exit(2);
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = chosen_target();
  target(std::as_bytes(std::span{data, size}));
  return 0;
}
