#pragma once

#include <fstream>
#include <string>

namespace troupe::cli {

/// The memory of this process in MiB, with a share of each page that others map too.
inline double memory_in_use() {
  std::ifstream rollup{"/proc/self/smaps_rollup"};
  std::string word;
  while (rollup >> word && word != "Pss:") {
  }
  double kib = 0;
  rollup >> kib;
  return kib / 1024;
}

} // namespace troupe::cli
