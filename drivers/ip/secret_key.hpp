#pragma once

#include <array>

namespace troupe::drivers {

using secret_key = std::array<unsigned char, 32>;

} // namespace troupe::drivers
