#pragma once

#include <cstdlib>

namespace troupe::test {

/// Whether the tests are to use this host's RDMA devices, as they do under tests/soft-roce.
inline bool wants_rdma() {
  return std::getenv("TEST_RDMA") != nullptr;
}

/// The profile of tests/fabric under which the tests run; null if there is none.
inline const char* fabric_profile() {
  return std::getenv("TEST_FABRIC");
}

} // namespace troupe::test
