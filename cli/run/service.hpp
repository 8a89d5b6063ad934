#pragma once

#include <functional>
#include <string>
#include <vector>

#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::cli {

/// What a launcher gives one process.
struct start {
  drivers::job_session place;
  std::vector<std::string> variables = {};
  std::function<void()> report_death = {}; ///< Tells the cluster. It blocks for a moment.
};

/// Makes the key if there is none, binds an address for each of `count` members, and prints them.
std::vector<start> plan_services(protocols::settings settings, int count);

} // namespace troupe::cli
