#include "drivers/join/key_file.hpp"

#include <sys/stat.h>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/small_file.hpp"

namespace troupe::drivers {

job_key read_key_file(const std::string& path) {
  constexpr std::size_t least = 16;
  constexpr std::size_t most = 4096;
  const auto unfit = [&](const std::string& why) {
    return error{errc::cannot_join, fmt::format("cannot use the key file {:?}: {}", path, why)};
  };
  std::string text;
  try {
    text = read_small_file(path, most);
  } catch (const std::runtime_error& failure) {
    throw unfit(failure.what());
  }
  if (struct stat facts{}; ::stat(path.c_str(), &facts) == 0 && (facts.st_mode & 077) != 0)
    throw unfit("others can read or write it; change that with chmod 600");
  // So that a copy through an editor or a terminal is the same key.
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; text.starts_with(mark))
    text.erase(0, mark.size());
  std::erase_if(text, absl::ascii_isspace);
  if (text.size() < least)
    throw unfit(fmt::format("it has {} bytes, but needs {}; make one with: head -c 32 /dev/urandom "
                            "| base64",
                            text.size(), least));
  checked(::sodium_init(), "cannot start libsodium");
  job_key key{};
  ::crypto_generichash(key.data(), key.size(), reinterpret_cast<const unsigned char*>(text.data()),
                       text.size(), nullptr, 0);
  return key;
}

} // namespace troupe::drivers
