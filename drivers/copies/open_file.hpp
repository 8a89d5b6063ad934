#pragma once

#include <string>
#include <utility>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// What lies behind a `troupe::file`.
struct open_file {
  descriptor handle;
  std::string path; ///< As it was given.
  bool readable;
  bool writable;
  std::pair<dev_t, ino_t> identity;
};

} // namespace troupe::drivers
