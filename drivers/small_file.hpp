#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include <fmt/format.h>

namespace troupe::drivers {

/// Reads a file of up to `most` bytes. Throws `std::runtime_error` with the bare reason.
inline std::string read_small_file(const std::string& path, std::size_t most) {
  std::ifstream file{path, std::ios::binary};
  std::string text(most + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad())
    throw std::runtime_error{std::strerror(errno)};
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.size() > most)
    throw std::runtime_error{fmt::format("it is longer than the limit of {} bytes", most)};
  return text;
}

/// Where the user's file `name` is by default; empty if the user has no home.
inline std::filesystem::path configuration_file(std::string_view name) {
  for (const auto& [variable, below] : {std::pair{"XDG_CONFIG_HOME", ""}, {"HOME", ".config"}})
    if (const char* const folder = std::getenv(variable); folder != nullptr && *folder != '\0')
      return std::filesystem::path{folder} / below / "troupe" / name;
  return {};
}

} // namespace troupe::drivers
