#include "drivers/collective/catalogue.hpp"

#include <dlfcn.h>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

namespace troupe::drivers {
namespace {

collective_maker plugin_in(const std::shared_ptr<void>& library, const std::string& file) {
  const auto* const plugin =
      static_cast<const collective_plugin*>(::dlsym(library.get(), "troupe_collective_plugin"));
  if (plugin == nullptr)
    throw error{
        errc::invalid_argument,
        fmt::format("{:?} is no collective driver; it lacks TROUPE_COLLECTIVE_DRIVER", file)};
  if (plugin->interface != collective_interface)
    throw error{errc::invalid_argument,
                fmt::format("{:?} was built for version {} of the interface, but this is {}", file,
                            plugin->interface, collective_interface)};
  return {absl::AsciiStrToLower(plugin->name),
          [library, plugin] {
            return std::shared_ptr<collective_driver>{
                plugin->make(), [library](const collective_driver* made) { delete made; }};
          },
          plugin};
}

} // namespace

collective_maker find_collective_driver(std::string_view name, const node_options& options,
                                        const protocols::settings& settings) {
  const std::string typed{absl::StripAsciiWhitespace(std::string{name})};
  const std::string lower = absl::AsciiStrToLower(typed);
  if (lower == "none")
    return {};
  std::map<std::string, std::function<std::unique_ptr<collective_driver>()>> known{
      {"shm", std::bind_front(make_segment_driver, settings)}};
  for (const auto& [given, make] : options.collective_drivers)
    known.insert_or_assign(absl::AsciiStrToLower(given), make);
  if (const auto found = known.find(lower); found != known.end())
    return {lower, found->second};

  const bool is_file = typed.find('/') != std::string::npos || lower.ends_with(".so");
  const std::string file = is_file ? typed : fmt::format("libtroupe-{}.so", lower);
  if (void* const library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL))
    return plugin_in({library, ::dlclose}, file);
  std::string names = "none";
  for (const auto& each : known)
    names += ", " + each.first;
  throw error{errc::unknown_name, fmt::format("there is no collective driver {:?} among {}, and {}",
                                              typed, names, ::dlerror())};
}

} // namespace troupe::drivers
