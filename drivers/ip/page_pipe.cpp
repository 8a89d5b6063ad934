#include "drivers/ip/page_pipe.hpp"

#include <fcntl.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace troupe::drivers {
namespace {

/// `splice` has no MSG_NOSIGNAL, and a library must not change how the process treats SIGPIPE.
ssize_t splice_quietly(int pipe, int socket, std::size_t bytes, bool has_more) noexcept {
  sigset_t broken_pipe;
  sigset_t before;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  sigset_t pending;
  const bool is_callers = ::sigismember(&before, SIGPIPE) == 1 && ::sigpending(&pending) == 0 &&
                          ::sigismember(&pending, SIGPIPE) == 1;
  ssize_t sent = 0;
  // It looks for signals although it does not wait.
  do
    sent = ::splice(pipe, nullptr, socket, nullptr, bytes,
                    SPLICE_F_NONBLOCK | (has_more ? SPLICE_F_MORE : 0U));
  while (sent < 0 && errno == EINTR);
  const int why = errno;
  // SIGPIPE may have been raised after some bytes had left.
  if (constexpr timespec at_once{};
      !is_callers && (sent < 0 ? why != EAGAIN : std::cmp_less(sent, bytes)))
    ::sigtimedwait(&broken_pipe, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = why;
  return sent;
}

} // namespace

std::optional<ssize_t> page_pipe::send(int socket, std::span<const std::byte> bytes) noexcept {
  if (held_ != 0 ? socket != socket_ : !take(socket, bytes))
    return std::nullopt;
  const ssize_t sent = splice_quietly(read_end_.get(), socket, held_, held_ < bytes.size());
  if (sent > 0)
    held_ -= static_cast<std::size_t>(sent);
  return sent;
}

bool page_pipe::open() noexcept {
  if (read_end_ && write_end_)
    return true;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return false;
  // If the user's pipes have used up their allowance, this fails and the default size serves.
  constexpr int wanted_bytes = 256 << 10;
  ::fcntl(ends[1], F_SETPIPE_SZ, wanted_bytes);
  // A `descriptor` may have to renumber an end, which can fail.
  read_end_ = descriptor{ends[0]};
  write_end_ = descriptor{ends[1]};
  return read_end_ && write_end_;
}

bool page_pipe::take(int socket, std::span<const std::byte> bytes) noexcept {
  if (!open())
    return false;
  // `splice` has no MSG_DONTWAIT either.
  if (socket != socket_ && ::fcntl(socket, F_SETFL, O_NONBLOCK) != 0)
    return false;
  socket_ = socket;
  const iovec pages{const_cast<std::byte*>(bytes.data()), bytes.size()};
  const ssize_t taken = ::vmsplice(write_end_.get(), &pages, 1, SPLICE_F_NONBLOCK);
  held_ = taken > 0 ? static_cast<std::size_t>(taken) : 0;
  return held_ != 0;
}

void page_pipe::forget(int socket) noexcept {
  if (socket == socket_)
    *this = {};
}

} // namespace troupe::drivers
