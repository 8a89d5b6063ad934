#include "drivers/control/job.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/abstract_socket.hpp"
#include "drivers/control/frame.hpp"
#include "drivers/cpu_quota.hpp"
#include "protocols/byte_stream.hpp"
#include "protocols/settings.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

constexpr std::uint64_t client_bit = std::uint64_t{1} << 63;

constexpr int socket_type = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;

/// Binds or connects a new socket to the peer's address, which is abstract: it is not a file.
template <class Attach>
descriptor socket_for(protocols::peer_id peer, Attach attach, const char* failure,
                      int type = socket_type) {
  descriptor socket{checked(::socket(AF_UNIX, type, 0), failure)};
  with_abstract_name("troupe", static_cast<std::uint64_t>(peer), [&](auto address, auto length) {
    checked(attach(socket.get(), address, length), failure);
  });
  return socket;
}

/// Connects to the socket of `mark_started`, and returns the failure.
std::error_code touch_mark(protocols::peer_id peer) noexcept {
  try {
    socket_for(peer, ::connect, "", SOCK_DGRAM | SOCK_CLOEXEC);
    return {};
  } catch (const std::system_error& failure) {
    return failure.code();
  }
}

/// Names a socket so that a process which did not inherit it can tell.
std::string name_of(int socket) {
  struct stat facts {};
  return ::fstat(socket, &facts) == 0 ? fmt::format("{}:{}", socket, facts.st_ino) : "";
}

job_session session_for(const ticket& pass, std::span<const protocols::program_label> programs) {
  return {.pass = pass,
          .programs = {programs.begin(), programs.end()},
          .launched = pass.universe(),
          .neighbours = pass.size,
          .local_rank = pass.rank,
          .shares_processors = pass.size > pass.processors};
}

} // namespace

std::span<const ip_endpoint> contact::endpoints() const noexcept {
  return {addresses.begin(), std::ranges::find(addresses, 0, &ip_endpoint::port)};
}

bool job_session::spans_hosts() const noexcept {
  return !contacts.empty() || (service && !service->at.addresses.front().address.is_loopback());
}

/// It leaves room for a job's ranks below the bit that marks clients.
protocols::peer_id fresh_identity() {
  std::uint64_t bits = 0;
  ::randombytes_buf(&bits, sizeof bits);
  return protocols::peer_id{bits >> 2};
}

bool is_client_id(protocols::peer_id id) noexcept {
  return (static_cast<std::uint64_t>(id) & client_bit) != 0;
}

ticket client_ticket() {
  const protocols::peer_id first{static_cast<std::uint64_t>(fresh_identity()) | client_bit};
  return {protocols::wire_version, 0, 2, 0, first, {}};
}

std::string describe_ending(int wait_status) {
  if (WIFEXITED(wait_status))
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(wait_status),
                     ::strsignal(WTERMSIG(wait_status)));
}

protocols::program_label own_label(std::string_view name, int number, int ranks) {
  return name.empty() ? protocols::program_label::unnamed(::program_invocation_name, number, ranks)
                      : protocols::program_label::named(name, ranks);
}

std::vector<job_session> make_job(int size) {
  return make_job(std::array{own_label({}, 0, size)});
}

std::vector<job_session> make_job(std::span<const protocols::program_label> programs) {
  if (programs.empty() || programs.size() > max_programs)
    throw error{errc::invalid_argument,
                fmt::format("a job on one host has 1 to {} programs, not {}", max_programs,
                            programs.size())};
  int size = 0;
  for (const protocols::program_label& each : programs) {
    if (each.ranks < 1 || each.ranks > max_local_ranks - size)
      throw error{errc::invalid_argument,
                  fmt::format("a job on one host has 1 to {} ranks, not {}", max_local_ranks,
                              each.ranks < 1 ? each.ranks : std::int64_t{size} + each.ranks)};
    size += each.ranks;
  }
  checked(::sodium_init(), "cannot start libsodium");
  ticket pass{protocols::wire_version, 0, size, allowed_processors(), fresh_identity(), {}};
  ::randombytes_buf(pass.key.data(), pass.key.size());
  std::vector<job_session> sessions;
  for (; pass.rank < size; ++pass.rank) {
    job_session& made = sessions.emplace_back(session_for(pass, programs));
    if (size > 1)
      made.listeners.push_back(listen_as(pass.self()));
  }
  return sessions;
}

descriptor listen_as(protocols::peer_id self) {
  constexpr const char* failure = "cannot create a control socket";
  descriptor listener = socket_for(self, ::bind, failure);
  checked(::listen(listener.get(), max_local_ranks), failure);
  return listener;
}

descriptor dial(protocols::peer_id peer) {
  return socket_for(peer, ::connect, "cannot connect");
}

/// The mark can share the listener's name, since each type of socket has its own abstract names.
descriptor mark_started(protocols::peer_id self) {
  descriptor mark =
      socket_for(self, ::bind, "cannot create a control socket", SOCK_DGRAM | SOCK_CLOEXEC);
  ::shutdown(mark.get(), SHUT_RD);
  return mark;
}

bool has_started(protocols::peer_id peer) noexcept {
  return !touch_mark(peer);
}

bool has_ended(protocols::peer_id peer) noexcept {
  return touch_mark(peer) == std::errc::connection_refused;
}

invitation invite(job_session place) {
  constexpr const char* failure = "cannot create a socket to a rank";
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, socket_type, 0, ends.data()), failure);
  invitation made{descriptor{ends[0]}, descriptor{ends[1]},
                  fmt::format("{}={}", protocols::job_variable, name_of(ends[1]))};
  const int on = 1;
  checked(::setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on), failure);
  std::vector<std::byte> body;
  append(body, place.pass);
  for (const protocols::program_label& each : place.programs)
    append(body, each);
  if (const auto code = send_frame(made.ours, frame_kind::ticket, body, place.listeners))
    throw std::system_error{code, failure};
  return made;
}

job_session accept_invitation(const std::string& name) {
  int inherited = -1;
  if (!absl::SimpleAtoi(name.substr(0, name.find(':')), &inherited) || name_of(inherited) != name)
    throw error{
        errc::cannot_join,
        fmt::format("{} is {:?}, but this process has no such socket to troupe run; a "
                    "wrapper must leave it open, and a rank's child must unset the variable",
                    protocols::job_variable, name)};
  checked(::fcntl(inherited, F_SETFD, FD_CLOEXEC), "cannot keep the launcher's socket");
  descriptor launcher = descriptor::copy_of(inherited);
  frame_kind first{};
  frame received;
  // Only a peek, since later frames belong to the node that took the ticket.
  if (::recv(launcher.get(), &first, sizeof first, MSG_PEEK | MSG_DONTWAIT) <= 0 ||
      first != frame_kind::ticket || receive_frame(launcher, received) != receipt::frame)
    throw error{errc::cannot_join, "this rank has already made its node; a rank has only one"};
  const std::uint32_t version = received.as<std::uint32_t>().value_or(0);
  const auto pass = received.as<ticket>();
  if (version != protocols::wire_version || !pass)
    throw error{errc::cannot_join,
                fmt::format("troupe run has wire version {}, but this program has {}", version,
                            protocols::wire_version)};
  // Output goes to the launcher through a pipe, where a crash would lose what is buffered.
  struct stat output {};
  if (::fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode)) {
    std::fflush(stdout);
    ::setlinebuf(stdout);
    // The C library shows a prompt before it reads only if the input has this mode too.
    ::setlinebuf(stdin);
  }
  std::vector<protocols::program_label> programs;
  for (auto rest = std::span<const std::byte>{received.body}.subspan(sizeof *pass); !rest.empty();)
    programs.push_back(protocols::take<protocols::program_label>(rest));
  job_session place = session_for(*pass, programs);
  place.listeners = std::move(received.descriptors);
  place.launcher = std::move(launcher);
  return place;
}

} // namespace troupe::drivers
