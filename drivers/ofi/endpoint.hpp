#pragma once

#include <memory>

#include "drivers/nic/nic.hpp"
#include "drivers/ofi/library.hpp"

namespace troupe::drivers::ofi {

/// A reliable datagram endpoint that does as `info` says.
std::unique_ptr<nic> make_endpoint(const fi_info& info, rail_traits traits,
                                   const protocols::settings& settings);

} // namespace troupe::drivers::ofi
