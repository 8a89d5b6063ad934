#pragma once

#include <string>

#include "cli/json.hpp"

namespace troupe::cli {

/// Adds `failures`, `advice` and the `verdict` to a report that has `ranks` and `rails`.
void judge(json& report);

/// A judged report, for people.
std::string describe_report(const json& report);

} // namespace troupe::cli
