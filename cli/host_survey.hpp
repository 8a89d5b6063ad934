// The drivers that a job across hosts would have here, and what keeps them from their best.
#pragma once

#include <span>

#include "cli/json.hpp"
#include "drivers/registry.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe::cli {

struct host_survey {
  drivers::driver_set drivers;
  std::vector<drivers::advice> advised;
};

inline host_survey survey_host(const protocols::settings& settings) {
  const drivers::resources node{.settings = settings,
                                .heap = std::make_shared<drivers::shared_heap>(),
                                .spans_hosts = true,
                                .job_spans_hosts = true};
  drivers::driver_set made = drivers::make_drivers(node, {});
  std::vector<drivers::advice> advised = advise(node, made);
  return {std::move(made), std::move(advised)};
}

inline json in_json(std::span<const drivers::advice> advised) {
  json all = json::array();
  for (const auto& [finding, remedy] : advised)
    all.push_back({{"finding", finding}, {"remedy", remedy}});
  return all;
}

inline std::string describe(std::span<const drivers::advice> advised) {
  std::string text;
  for (const auto& [finding, remedy] : advised)
    text += fmt::format("  {}\n    remedy: {}\n", finding, remedy);
  return text;
}

} // namespace troupe::cli
