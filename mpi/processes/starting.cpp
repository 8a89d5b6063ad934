#include "mpi/processes/starting.hpp"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include <fmt/format.h>

namespace troupe::mpi {

std::string locate(const std::string& name, const std::string& search_path,
                   const std::string& folder) {
  const char* const path = std::getenv("PATH");
  std::istringstream all{fmt::format("{}:{}:{}", search_path, path != nullptr ? path : "",
                                     folder.empty() ? "." : folder)};
  const auto runs = [](const std::filesystem::path& file) {
    std::error_code hidden;
    return is_regular_file(file, hidden) && ::access(file.c_str(), X_OK) == 0;
  };
  // With a folder, a relative path may be meant from there or from here.
  if (name.find('/') != std::string::npos)
    return !folder.empty() && !runs(std::filesystem::path{folder} / name) && runs(name)
               ? std::filesystem::absolute(name).string()
               : name;
  for (std::string place; std::getline(all, place, ':');)
    if (!place.empty() && runs(std::filesystem::path{place} / name))
      return (std::filesystem::absolute(place) / name).lexically_normal();
  return name;
}

std::string own_host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_local(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.") ||
         ::strcasecmp(host.c_str(), own_host_name().c_str()) == 0;
}

} // namespace troupe::mpi
