#include "drivers/trace_file.hpp"

#include <charconv>
#include <filesystem>
#include <string_view>
#include <tuple>

#include <fmt/format.h>

#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

// The first event has the job's identity and the epoch, in 16 hexadecimal digits each.
constexpr std::string_view trace_start = R"([{"ph":"M","name":"troupe_trace","args":{"id":")";
constexpr std::string_view trace_end = "]\n";
constexpr std::size_t trace_digits = 16;

/// Bytes of the file that stand for locks. Each writer holds `in_use` for as long as it lives.
enum class trace_lock : std::uint8_t { changing, in_use };

/// Returns whether it has got the lock; with `F_OFD_GETLK`, whether another holds it.
bool lock_trace(const descriptor& file, int command, trace_lock which, short how) {
  struct flock range {};
  range.l_type = how;
  range.l_start = static_cast<off_t>(which);
  range.l_len = 1;
  const auto result = TEMP_FAILURE_RETRY(::fcntl(file.get(), command, &range));
  if (result < 0 && (errno == EAGAIN || errno == EACCES))
    return false;
  checked(result, "it cannot be locked");
  return range.l_type != F_UNLCK;
}

void write_trace(const descriptor& file, std::string_view text, off_t at) {
  require_file_size(static_cast<std::uint64_t>(at) + text.size(), "it cannot be written");
  while (!text.empty()) {
    const ssize_t written =
        checked(::pwrite(file.get(), text.data(), text.size(), at), "it cannot be written");
    text.remove_prefix(static_cast<std::size_t>(written));
    at += written;
  }
}

} // namespace

std::optional<trace_file> trace_file::open(protocols::settings& settings, peer job) {
  if (settings.trace.empty())
    return std::nullopt;
  try {
    trace_file opened{settings.trace, job};
    settings.trace = std::filesystem::absolute(settings.trace);
    return opened;
  } catch (const std::runtime_error& failure) {
    throw error{errc::invalid_setting,
                fmt::format("{} is {:?}, but {}", settings.origin_of("trace"), settings.trace,
                            failure.what())};
  }
}

trace_file::trace_file(const std::string& path, peer job)
    : file_{checked(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                    "it cannot be opened")} {
  lock_trace(file_, F_OFD_SETLKW, trace_lock::changing, F_WRLCK);
  std::string found(trace_start.size() + 2 * trace_digits, ' ');
  const auto length = static_cast<std::size_t>(
      checked(::pread(file_.get(), found.data(), found.size(), 0), "it cannot be read"));
  if (length != 0 && !found.starts_with(trace_start))
    throw std::runtime_error{"that file is not a trace; remove it, or name another"};

  const std::string own_start = fmt::format("{}{}", trace_start, to_string(job));
  if (length == found.size() && (found.starts_with(own_start) ||
                                 lock_trace(file_, F_OFD_GETLK, trace_lock::in_use, F_WRLCK))) {
    clock::rep ticks = 0;
    std::from_chars(&found[own_start.size()], found.data() + found.size(), ticks, 16);
    epoch_ = clock::time_point{clock::duration{ticks}};
  } else {
    checked(::ftruncate(file_.get(), 0), "it cannot be written");
    write_trace(
        file_,
        fmt::format("{}{:016x}\"}}}}\n{}", own_start, epoch_.time_since_epoch().count(), trace_end),
        0);
  }
  lock_trace(file_, F_OFD_SETLKW, trace_lock::in_use, F_RDLCK);
  lock_trace(file_, F_OFD_SETLK, trace_lock::changing, F_UNLCK);
}

bool trace_file::append(std::string_view events, bool waits) const {
  if (!lock_trace(file_, waits ? F_OFD_SETLKW : F_OFD_SETLK, trace_lock::changing, F_WRLCK))
    return false;
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  const off_t at = size - std::ssize(trace_end);
  try {
    write_trace(file_, fmt::format("{}{}", events, trace_end), at);
  } catch (const std::system_error&) {
    std::ignore = ::ftruncate(file_.get(), size);
    std::ignore = ::pwrite(file_.get(), trace_end.data(), trace_end.size(), at);
    lock_trace(file_, F_OFD_SETLK, trace_lock::changing, F_UNLCK);
    throw;
  }
  lock_trace(file_, F_OFD_SETLK, trace_lock::changing, F_UNLCK);
  return true;
}

} // namespace troupe::drivers
