#pragma once

#include <fstream>
#include <string>
#include <string_view>

namespace troupe::test {

/// A size that the kernel keeps of this process, such as "VmHWM:".
inline long status_kib(std::string_view field) {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != field;) {
  }
  long kib = 0;
  status >> kib;
  return kib;
}

} // namespace troupe::test
