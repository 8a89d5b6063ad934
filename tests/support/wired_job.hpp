#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/job.hpp"
#include "tests/support/test_driver.hpp"

namespace troupe::test {

/// Two ranks on test drivers, already connected. At its end no driver may have been misused.
struct wired_job {
  using rails = std::vector<std::shared_ptr<test_network>>;

  explicit wired_job(rails given, setting_values settings = {})
      : networks{std::move(given)}, network{networks.front()}, ranks{2, options_of(
                                                                            networks,
                                                                            std::move(settings))} {
    catch_up(ranks[0], ranks[1]);
  }

  explicit wired_job(const capabilities& can, setting_values settings = {},
                     const rail_traits& traits = quickest_rail)
      : wired_job{rails{std::make_shared<test_network>(can, traits)}, std::move(settings)} {}

  wired_job(const wired_job&) = delete;
  wired_job& operator=(const wired_job&) = delete;

  ~wired_job() {
    ranks.nodes.clear();
    for (const auto& each : networks)
      for (const std::string& violation : each->seen().violations)
        FAIL_CHECK(violation);
  }

  /// The rails are called `test:0`, `test:1` and so on, and there are no others.
  static node_options options_of(const rails& networks, setting_values settings) {
    node_options options{std::move(settings)};
    options.settings.emplace("drivers", "test");
    for (const auto& each : networks)
      options.drivers.merge(
          each->options("test:" + std::to_string(options.drivers.size())).drivers);
    return options;
  }

  rails networks;
  std::shared_ptr<test_network> network; ///< The first.
  job ranks;
};

} // namespace troupe::test
