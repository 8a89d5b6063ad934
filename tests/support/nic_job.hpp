#pragma once

#include "drivers/registry.hpp"
#include "tests/support/job.hpp"
#include "tests/support/test_nic.hpp"

namespace troupe::test {

/// Starts ranks on test NICs.
struct nic_job {
  job start(const char* protocol = "auto_select", setting_values given = {}) {
    for (const auto& [name, text] : given)
      settings.set(name, text, name);
    const auto make = [this] {
      return make_nic_driver(std::make_unique<test_nic>(wire),
                             {settings, {}, false, false, wire.registering});
    };
    given.insert({{"drivers", "nic"}, {"rdv_protocol", protocol}, {"takeover_time", takeover}});
    return job{size, {given, {{"nic", make}}}};
  }

  int size = 2;
  test_wire wire;
  protocols::settings settings; ///< The driver's.
  std::string takeover = "100us";
};

} // namespace troupe::test
