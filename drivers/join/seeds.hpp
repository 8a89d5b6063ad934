// Lists of addresses, such as the setting `join` has.
#pragma once

#include <string>
#include <vector>

#include "drivers/ip/address.hpp"

namespace troupe::drivers {

/// Splits at commas, semicolons and white space, and drops repeats. Throws `std::runtime_error`
/// unless each entry has the form HOST:PORT.
std::vector<std::string> split_addresses(std::string_view text);

struct seed {
  std::vector<ip_endpoint> endpoints;
  std::string failure = {}; ///< Why it has none.
};

struct resolved_seeds {
  std::vector<seed> seeds;
  bool has_names = false; ///< They may resolve otherwise later.
};

/// Each entry of a list is one seed. A single name is a seed for each of its addresses of one
/// family, since a host with two families would otherwise count twice.
resolved_seeds resolve_seeds(const std::vector<std::string>& entries);

} // namespace troupe::drivers
