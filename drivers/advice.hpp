#pragma once

#include <string>
#include <vector>

#include "protocols/settings.hpp"

namespace troupe::drivers {

struct driver_set;
struct resources;

/// Something that makes Troupe slower here than it could be.
struct advice {
  std::string finding; ///< What is off, and why.
  std::string remedy;

  bool operator==(const advice&) const = default;
};

/// All the advice for a node that has made those drivers. It looks for GPUs, which takes a while.
std::vector<advice> advise(const resources& node, const driver_set& made);

/// What is off only for some programs, or only if they are started in some ways.
std::vector<advice> advise_some_programs(const protocols::settings& settings);

} // namespace troupe::drivers
