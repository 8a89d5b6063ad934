#include "drivers/shm/peer_process.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "drivers/control/frame.hpp"
#include "drivers/limits.hpp"
#include "drivers/small_file.hpp"

namespace troupe::drivers {
namespace {

/// 0 if the process is outside this PID namespace.
pid_t maker_of(const descriptor& socket) {
  ucred maker{};
  socklen_t size = sizeof maker;
  checked(::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &maker, &size),
          "cannot identify the peer's process");
  return maker.pid;
}

template <class Call>
bool copy_with(Call call, pid_t pid, const iovec& remote, std::span<const std::byte> here) {
  const iovec local{const_cast<std::byte*>(here.data()), here.size()};
  return call(pid, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(here.size());
}

} // namespace

lifeline::lifeline(const descriptor& pool_file, const descriptor& heap_file) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
          "cannot create a socket");
  near_ = descriptor{ends[0]};
  far_ = descriptor{ends[1]};
  const std::array files{descriptor::copy_of(pool_file.get()),
                         descriptor::copy_of(heap_file.get())};
  if (const auto failure = send_frame(near_, frame_kind::offer, {}, files))
    throw std::system_error{failure, "cannot offer shared memory" + limit_behind(failure.value())};
}

void lifeline::clear() const noexcept {
  std::array<std::byte, 256> rings; // NOLINT(cppcoreguidelines-pro-type-member-init)
  ::recv(near_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
}

peer_process::peer_process(descriptor far_end)
    : lifeline_{std::move(far_end)}, pid_{maker_of(lifeline_)}, readable_{pid_ != 0},
      writable_{readable_} {}

descriptor peer_process::open(lifeline::file which) const {
  frame files;
  if (receive_frame(lifeline_, files, MSG_PEEK) != receipt::frame ||
      files.descriptors.size() != lifeline::count)
    throw std::runtime_error{"the peer's offer of shared memory is incomplete"};
  return std::move(files.descriptors[which]);
}

void peer_process::wake() const noexcept {
  ::send(lifeline_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool peer_process::alive() const noexcept {
  pollfd polled{lifeline_.get(), 0, 0};
  ::poll(&polled, 1, 0);
  // A child that it has forked can keep the lifeline open.
  return (polled.revents & POLLHUP) == 0 && (pid_ == 0 || ::kill(pid_, 0) == 0 || errno != ESRCH);
}

bool peer_process::read(std::uint64_t address, std::span<std::byte> into) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it.
  const iovec remote{reinterpret_cast<void*>(address), into.size()};
  readable_ = readable_ && copy_with(::process_vm_readv, pid_, remote, into);
  return readable_;
}

bool peer_process::write(const iovec& target, std::span<const std::byte> from) noexcept {
  writable_ = writable_ && alive() && copy_with(::process_vm_writev, pid_, target, from);
  return writable_;
}

bool peer_process::is_at_rest() const noexcept try {
  namespace fs = std::filesystem;
  // /proc may be that of another PID namespace, whose numbers mean other processes.
  if (pid_ == 0 || fs::read_symlink("/proc/self") != std::to_string(::getpid()))
    return false;
  return std::ranges::all_of(
      fs::directory_iterator{fs::path{"/proc"} / std::to_string(pid_) / "task"},
      [](const fs::directory_entry& thread) {
        const std::string facts = read_small_file(thread.path() / "stat", 4096);
        return std::string_view{"STtZ"}.find(facts.at(facts.rfind(')') + 2)) !=
               std::string_view::npos;
      });
} catch (const std::exception&) {
  return false;
}

void peer_process::end() const noexcept {
  if (pid_ != 0 && pid_ != ::getpid() && alive())
    ::kill(pid_, SIGKILL);
}

} // namespace troupe::drivers
