#include "drivers/join/key_file.hpp"

#include <sys/stat.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/small_file.hpp"

namespace troupe::drivers {
namespace {

std::string shell_word(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

} // namespace

job_key read_key_file(const std::string& path) {
  constexpr std::size_t least = 16;
  constexpr std::size_t most = 4096;
  const auto unfit = [&](const std::string& why) {
    return error{errc::cannot_join, fmt::format("cannot use the key file {:?}: {}", path, why)};
  };
  const std::string remedy = fmt::format(
      "make one with: mkdir -p {0} && (umask 077; head -c 32 /dev/urandom | base64 > {1})",
      shell_word(std::filesystem::absolute(path).parent_path()), shell_word(path));
  if (std::error_code hidden; !std::filesystem::exists(path, hidden) && !hidden)
    throw unfit(fmt::format("{}; copy the one that the other nodes have, or {}",
                            std::strerror(ENOENT), remedy));
  std::string text;
  try {
    text = read_small_file(path, most);
  } catch (const std::runtime_error& failure) {
    throw unfit(failure.what());
  }
  // A group may have it, as when Kubernetes mounts a secret.
  if (struct stat facts{};
      ::stat(path.c_str(), &facts) == 0 && (facts.st_mode & (S_IROTH | S_IWOTH)) != 0)
    throw unfit("every user can read or write it; change that with chmod 600");
  // So that a copy through an editor or a terminal is the same key.
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; text.starts_with(mark))
    text.erase(0, mark.size());
  std::erase_if(text, absl::ascii_isspace);
  if (text.size() < least)
    throw unfit(fmt::format("it has {} bytes, but needs {}; {}", text.size(), least, remedy));
  checked(::sodium_init(), "cannot start libsodium");
  job_key key{};
  ::crypto_generichash(key.data(), key.size(), reinterpret_cast<const unsigned char*>(text.data()),
                       text.size(), nullptr, 0);
  return key;
}

std::string cluster_key_file(const protocols::settings& settings) {
  std::string path =
      settings.key_file.empty() ? configuration_file("service.key").string() : settings.key_file;
  if (path.empty())
    throw error{errc::invalid_setting,
                fmt::format("a cluster needs a key, so set {}", settings.origin_of("key_file"))};
  return path;
}

bool make_key_file(const std::string& path) {
  namespace fs = std::filesystem;
  try {
    if (fs::exists(path))
      return false;
    fs::create_directories(fs::absolute(path).parent_path());
    checked(::sodium_init(), "cannot start libsodium");
    job_key key{};
    ::randombytes_buf(key.data(), key.size());
    // Linked into place, so that a launcher that starts at the same time never sees half of it.
    std::string draft = path + ".XXXXXX";
    const descriptor file{checked(::mkostemp(draft.data(), O_CLOEXEC), "mkostemp")};
    const bool made =
        ::dprintf(file.get(), "%s\n", fmt::format("{:02x}", fmt::join(key, "")).c_str()) > 0 &&
        ::link(draft.c_str(), path.c_str()) == 0;
    const int failure = errno;
    fs::remove(draft);
    if (!made && failure != EEXIST)
      throw std::system_error{failure, std::generic_category()};
    return made;
  } catch (const std::system_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("cannot make the key file {:?}: {}", path, failure.code().message())};
  }
}

} // namespace troupe::drivers
