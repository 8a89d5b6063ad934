#include "drivers/join/key_file.hpp"

#include <sys/stat.h>

#include <mutex>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/logger.hpp"
#include "drivers/small_file.hpp"

namespace troupe::drivers {
namespace {

std::string shell_word(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

class key_files {
public:
  explicit key_files(const protocols::settings& settings)
      : own_path_{cluster_key_file(settings)},
        clients_path_{settings.client_key_file}, log_{settings}, own_{read_key_file(own_path_)} {
    // The program may change its folder.
    own_path_ = std::filesystem::absolute(own_path_);
    if (clients_path_.empty())
      return;
    clients_path_ = std::filesystem::absolute(clients_path_);
    const job_key for_clients = read_key_file(clients_path_);
    if (std::filesystem::is_other(clients_path_))
      piped_ = {for_clients, true};
    if (for_clients == own_)
      throw error{errc::invalid_setting,
                  fmt::format("{} has the cluster's own key, which would let clients do everything",
                              settings.origin_of("client_key_file"))};
  }

  std::vector<held_key> read() {
    const std::lock_guard lock{mutex_};
    own_ = try_reading(own_path_, "; the last key stays in use").value_or(own_);
    std::vector<held_key> keys{{own_}};
    if (const auto old = try_reading(own_path_ + ".old"))
      keys.push_back({*old});
    if (piped_)
      keys.push_back(*piped_);
    if (clients_path_.empty())
      return keys;
    for (const auto& key : {try_reading(clients_path_, "; clients with that key are refused"),
                            try_reading(clients_path_ + ".old")})
      if (key)
        keys.push_back({*key, true});
    return keys;
  }

private:
  /// A file may be caught while it is being replaced, and each fault is reported once. A missing
  /// file is a fault only if it has a `consequence`.
  std::optional<job_key> try_reading(const std::string& path, std::string_view consequence = {}) {
    try {
      std::error_code hidden;
      const std::filesystem::file_status kind = std::filesystem::status(path, hidden);
      // A pipe gives its key only once.
      if (is_other(kind) || (consequence.empty() && !exists(kind)))
        return std::nullopt;
      const job_key key = read_key_file(path);
      unfit_.erase(path);
      return key;
    } catch (const error& failure) {
      if (unfit_.insert(path).second)
        log_.warning("{}{}", failure.what(), consequence);
      return std::nullopt;
    }
  }

  std::string own_path_;
  std::string clients_path_;
  std::optional<held_key> piped_; ///< The key for clients, if its file cannot be read again.
  logger log_;
  std::mutex mutex_; ///< Guards the rest.
  job_key own_;
  std::set<std::string> unfit_;
};

} // namespace

keyring cluster_keys(const protocols::settings& settings) {
  return [files = std::make_shared<key_files>(settings)] { return files->read(); };
}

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
    throw unfit(
        "every user can read or write it; change that with chmod 600, or 640 for its group");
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
    std::string temporary = path + ".XXXXXX";
    const descriptor file{checked(::mkostemp(temporary.data(), O_CLOEXEC), "mkostemp")};
    const bool made =
        ::dprintf(file.get(), "%s\n", fmt::format("{:02x}", fmt::join(key, "")).c_str()) > 0 &&
        ::link(temporary.c_str(), path.c_str()) == 0;
    const int failure = errno;
    fs::remove(temporary);
    if (!made && failure != EEXIST)
      throw std::system_error{failure, std::generic_category()};
    return made;
  } catch (const std::system_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("cannot make the key file {:?}: {}", path, failure.code().message())};
  }
}

} // namespace troupe::drivers
