#include "drivers/copies/open_file.hpp"

#include <sys/stat.h>

#include <fmt/format.h>
#include <troupe/file.hpp>

#include "drivers/limits.hpp"
#include "protocols/shape.hpp"

namespace troupe {
namespace {

/// With a `length`, it makes the file.
detail::placement place_file(const std::string& path, rights allowed,
                             std::optional<std::uint64_t> length) {
  using drivers::checked;
  const bool reads = allowed != rights::write;
  const bool writes = allowed != rights::read;
  const int access = reads && writes ? O_RDWR : (writes ? O_WRONLY : O_RDONLY);
  try {
    // Without O_NONBLOCK, a pipe would be waited for before it could be refused.
    drivers::descriptor handle{checked(
        ::open(path.c_str(), access | O_CLOEXEC | O_NONBLOCK | (length ? O_CREAT : 0), 0666), "")};
    struct stat about {};
    checked(::fstat(handle.get(), &about), "");
    if (S_ISDIR(about.st_mode))
      throw std::system_error{EISDIR, std::generic_category()};
    if (length && S_ISREG(about.st_mode)) {
      drivers::require_file_size(*length, "");
      checked(::ftruncate(handle.get(), static_cast<off_t>(*length)), "");
    }
    const auto end = static_cast<std::uint64_t>(checked(::lseek(handle.get(), 0, SEEK_END), ""));
    auto behind = std::make_unique<detail::backing>();
    behind->kind = memory_kind::file;
    behind->file = std::make_shared<const drivers::open_file>(
        drivers::open_file{std::move(handle), path, reads, writes, {about.st_dev, about.st_ino}});
    return detail::place_for_copies(nullptr, length.value_or(end), std::move(behind));
  } catch (const std::system_error& failure) {
    throw error{errc::io_failed, fmt::format("cannot {} {:?}: {}", length ? "create" : "open", path,
                                             failure.code().message())};
  }
}

} // namespace

file file::open(const std::string& path, rights allowed) {
  return file{place_file(path, allowed, std::nullopt)};
}

file file::create(const std::string& path, std::uint64_t bytes) {
  return file{place_file(path, rights::read_write, bytes)};
}

} // namespace troupe
