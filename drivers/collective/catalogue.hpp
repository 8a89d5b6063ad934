// Finds collective drivers by name.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <troupe/collective_driver.hpp>
#include <troupe/node.hpp>

#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Makes a collective driver. For the name `none`, `make` is empty.
struct collective_maker {
  std::string name = "none";
  /// What it returns keeps the driver's library loaded.
  std::function<std::shared_ptr<collective_driver>()> make = {};
  const collective_plugin* plugin = nullptr; ///< Tells libraries apart that give the same name.
};

/// `name` is `none`, `shm`, one of `options`, the path of a library, or the middle of the name
/// `libtroupe-NAME.so`. Throws `errc::unknown_name`, or `errc::invalid_argument` if it is unfit.
collective_maker find_collective_driver(std::string_view name, const node_options& options,
                                        const protocols::settings& settings);

std::unique_ptr<collective_driver> make_segment_driver(const protocols::settings& settings);

} // namespace troupe::drivers
