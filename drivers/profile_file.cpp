#include "drivers/profile_file.hpp"

#include <unistd.h>

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <troupe/error.hpp>

#include "drivers/small_file.hpp"

namespace troupe::drivers {

namespace fs = std::filesystem;

fs::path profile_path(const protocols::settings& settings) {
  if (!settings.profile.empty())
    return absl::EqualsIgnoreCase(settings.profile, "none") ? "" : settings.profile;
  return configuration_file("profile.json");
}

protocols::profile read_profile(const fs::path& file) {
  if (std::error_code hidden; !fs::exists(file, hidden))
    return {};
  try {
    return protocols::parse_profile(read_small_file(file, 64 << 10));
  } catch (const std::runtime_error& failure) {
    throw error{errc::invalid_setting,
                fmt::format("cannot use the profile {:?}: {}; correct it, or remove it and run "
                            "troupe calibrate",
                            file.string(), failure.what())};
  }
}

void extend_profile(const fs::path& file, const protocols::profile& measured) {
  protocols::profile all = measured;
  all.merge(read_profile(file));
  const fs::path target = fs::weakly_canonical(fs::absolute(file));
  const fs::path temporary = fmt::format("{}.{}", target.string(), ::getpid());
  std::error_code ignored;
  fs::create_directories(target.parent_path(), ignored);
  std::ofstream out{temporary};
  out << protocols::format_profile(all);
  out.close();
  if (out && std::rename(temporary.c_str(), target.c_str()) == 0)
    return;
  const int cause = errno;
  fs::remove(temporary, ignored);
  throw std::system_error{cause, std::generic_category(),
                          fmt::format("cannot write {:?}", file.string())};
}

} // namespace troupe::drivers
