#pragma once

#include <memory>
#include <string>
#include <vector>

#include <troupe/driver.hpp>
#include <troupe/node.hpp>

#include "protocols/settings.hpp"

namespace troupe::drivers {

class shared_heap;

/// What a node gives to the drivers that come with Troupe.
struct resources {
  const protocols::settings& settings;
  std::shared_ptr<shared_heap> heap;
};

struct named_driver {
  std::string name;
  std::unique_ptr<driver> instance;
};

/// The longest name of a driver.
inline constexpr std::size_t max_driver_name = 32;

/// Makes the drivers that the `drivers` setting allows, among Troupe's and those of `options`.
/// Throws `errc::invalid_setting` if it names another.
std::vector<named_driver> make_drivers(const resources& node, const node_options& options);

std::unique_ptr<driver> make_self_driver(const resources& node);
std::unique_ptr<driver> make_shm_driver(const resources& node);

} // namespace troupe::drivers
