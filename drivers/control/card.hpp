#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// What a node tells a peer so that their drivers can connect.
struct card {
  struct offer {
    std::string driver;
    std::chrono::nanoseconds latency;
    std::vector<std::byte> bytes;
    std::vector<descriptor> descriptors;
  };

  std::vector<offer> offers = {};
  std::uint64_t credit = 0;
};

} // namespace troupe::drivers
