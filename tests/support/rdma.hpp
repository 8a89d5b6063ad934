#pragma once

#include <cstdlib>

namespace troupe::test {

/// Whether the tests are to use this host's RDMA devices, as they do under tests/soft-roce.
inline bool wants_rdma() {
  return std::getenv("TEST_RDMA") != nullptr;
}

} // namespace troupe::test
