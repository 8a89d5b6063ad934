#include "mpi/files/transfer.hpp"

#include <fcntl.h>

#include <cerrno>

namespace troupe::mpi {
namespace {

/// How much of a stream is taken at a time, which bounds the copies and the lists of extents.
constexpr std::int64_t step_bytes = 4 << 20;

/// In atomic mode, keeps other ranks and threads out of all that an access spans.
class range_lock {
public:
  range_lock(open_file& locked, std::int64_t first, std::int64_t bytes, short type)
      : file_{locked} {
    if (!locked.is_atomic || bytes == 0)
      return;
    guard_ = std::unique_lock{locked.atomic_mutex};
    range_.l_type = type;
    range_.l_start = locked.view.extents(first, 1).front().offset;
    range_.l_len = locked.view.extents(first + bytes - 1, 1).front().end() - range_.l_start;
    while (::fcntl(locked.file.get(), F_OFD_SETLKW, &range_) != 0)
      if (errno != EINTR)
        locked.fail(errno, "lock");
  }
  range_lock(const range_lock&) = delete;
  range_lock& operator=(const range_lock&) = delete;

  ~range_lock() {
    range_.l_type = F_UNLCK;
    if (guard_)
      ::fcntl(file_.file.get(), F_OFD_SETLK, &range_);
  }

private:
  const open_file& file_;
  std::unique_lock<std::mutex> guard_;
  struct flock range_ {};
};

/// Returns less than all only at the end of the file.
std::int64_t read_fully(const open_file& from, std::int64_t offset, std::byte* into,
                        std::int64_t bytes) {
  std::int64_t done = 0;
  while (done < bytes) {
    const ssize_t some = ::pread(from.file.get(), into + done,
                                 static_cast<std::size_t>(bytes - done), offset + done);
    if (some == 0)
      break;
    if (some < 0 && errno != EINTR)
      from.fail(errno, "read");
    done += std::max(some, 0L);
  }
  return done;
}

/// How many of `extents` lie so close that reading their span is quicker than reading each.
std::size_t close_together(std::span<const file_extent> extents) {
  constexpr std::int64_t widest_gap = 4096;
  std::size_t count = 1;
  while (count < extents.size() && extents[count].offset >= extents[count - 1].end() &&
         extents[count].offset - extents[count - 1].end() <= widest_gap &&
         extents[count].end() - extents.front().offset <= step_bytes)
    ++count;
  return count;
}

std::int64_t read_extents(const open_file& from, std::span<const file_extent> extents,
                          std::byte* into) {
  std::int64_t done = 0;
  while (!extents.empty()) {
    const auto run = extents.first(close_together(extents));
    extents = extents.subspan(run.size());
    const std::int64_t start = run.front().offset;
    const std::int64_t wanted = run.back().end() - start;
    buffer spanned{run.size() > 1 ? static_cast<std::size_t>(wanted) : 0};
    const std::int64_t end =
        start + read_fully(from, start, run.size() > 1 ? spanned.data() : into + done, wanted);
    for (const file_extent& each : run) {
      const std::int64_t some = std::clamp(end - each.offset, 0L, each.bytes);
      if (run.size() > 1)
        std::copy_n(spanned.data() + (each.offset - start), some, into + done);
      done += some;
    }
    if (end - start < wanted)
      break;
  }
  return done;
}

} // namespace

int write_fully(const open_file& to, std::int64_t offset,
                std::span<const std::byte> bytes) noexcept {
  while (!bytes.empty()) {
    const ssize_t some = ::pwrite(to.file.get(), bytes.data(), bytes.size(), offset);
    if (some < 0 && errno != EINTR)
      return errno;
    offset += std::max(some, 0L);
    bytes = bytes.subspan(static_cast<std::size_t>(std::max(some, 0L)));
  }
  return 0;
}

std::uint64_t read_stream(open_file& from, std::int64_t first, const layout& memory) {
  const auto size = static_cast<std::int64_t>(memory.size());
  const range_lock atomically{from, first, size, F_RDLCK};
  buffer staged{memory.contiguous() ? 0 : static_cast<std::size_t>(std::min(size, step_bytes))};
  for (std::int64_t done = 0; done < size; done += step_bytes) {
    const std::int64_t wanted = std::min(step_bytes, size - done);
    const auto at = static_cast<std::uint64_t>(done);
    const auto got = static_cast<std::size_t>(
        read_extents(from, from.view.extents(first + done, wanted),
                     memory.contiguous() ? memory.block_at(at).data() : staged.data()));
    if (!memory.contiguous() && got != 0)
      memory.scatter(at, std::span{staged}.first(got));
    if (std::cmp_less(got, wanted))
      return at + got;
  }
  return memory.size();
}

void write_stream(open_file& to, std::int64_t first, const layout& memory) {
  const auto size = static_cast<std::int64_t>(memory.size());
  const range_lock atomically{to, first, size, F_WRLCK};
  buffer staged{memory.contiguous() ? 0 : static_cast<std::size_t>(std::min(size, step_bytes))};
  for (std::int64_t done = 0; done < size; done += step_bytes) {
    const std::int64_t some = std::min(step_bytes, size - done);
    const auto at = static_cast<std::uint64_t>(done);
    std::span<std::byte> left = (memory.contiguous() ? memory.block_at(at) : std::span{staged})
                                    .first(static_cast<std::size_t>(some));
    if (!memory.contiguous())
      memory.gather(at, left);
    for (const file_extent& each : to.view.extents(first + done, some)) {
      const auto bytes = static_cast<std::size_t>(each.bytes);
      if (const int failed = write_fully(to, each.offset, left.first(bytes)); failed != 0)
        to.fail(failed, "write");
      left = left.subspan(bytes);
    }
  }
}

} // namespace troupe::mpi
