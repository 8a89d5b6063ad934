#include <poll.h>
#include <sys/socket.h>

#include <sstream>

#include "implementations.hpp"
#include "mpi/processes/intercommunicator.hpp"

namespace troupe::mpi {
namespace {

/// The open ports by name, under `objects_mutex`.
std::map<std::string, port, std::less<>>& open_ports() {
  static auto& all = *new std::map<std::string, port, std::less<>>;
  return all;
}

/// The standard has `MPI_Comm_connect` time out, and this is MPICH's limit.
constexpr std::chrono::seconds connect_time{180};

/// Calls `merge(own, options)` with the root's key `timeout`, which counts seconds as in MPICH. The
/// other ranks must hear of a wrong value, so such a value counts as 0, and is refused afterwards.
template <class Merge>
MPI_Comm merge_with_timeout(MPI_Info given, wait_options usual, bool is_root, communicator& ranks,
                            const char* call, Merge merge) {
  const auto text = is_root && try_find<info>(given) != nullptr
                        ? hints_of(given).value_of("timeout")
                        : std::nullopt;
  double seconds = 0;
  std::istringstream in{text.value_or("0")};
  const bool is_wrong = !(in >> seconds) || !(in >> std::ws).eof() || seconds < 0;
  if (text)
    usual = {std::chrono::duration<double>{is_wrong ? 0 : seconds}};
  try {
    return hand_out(intercommunicator_from(ranks, MPI_ERR_PORT, call,
                                           [&](const group& own) { return merge(own, usual); }));
  } catch (const failure&) {
    if (is_wrong)
      refuse(MPI_ERR_INFO_VALUE, "the timeout is {:?}, and no number of seconds", *text);
    throw;
  }
}

/// Moves all of `bytes` over the user's socket, which may be non-blocking.
void transfer(int socket, std::span<std::byte> bytes, bool sends) {
  for (pollfd ready{socket, static_cast<short>(sends ? POLLOUT : POLLIN), 0}; !bytes.empty();) {
    const ssize_t moved = sends ? ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL)
                                : ::recv(socket, bytes.data(), bytes.size(), 0);
    if (moved > 0)
      bytes = bytes.subspan(static_cast<std::size_t>(moved));
    else if (moved == 0 || (errno != EAGAIN && errno != EINTR))
      refuse(MPI_ERR_OTHER, "the socket {} has failed: {}", socket,
             moved == 0 ? "the other end has closed it" : std::generic_category().message(errno));
    else
      ::poll(&ready, 1, -1);
  }
}

struct join_offer {
  peer id;
  std::array<char, MPI_MAX_PORT_NAME> port_name;
};

} // namespace

void open_port(const hints& given, char* name) {
  out(name, "port_name");
  const port opened = this_process().host.open_port(
      {.for_other_hosts = given.value_of("ip_port") || given.value_of("ip_address")});
  write_text(opened.name(), name, MPI_MAX_PORT_NAME);
  const std::lock_guard lock{objects_mutex()};
  open_ports().emplace(opened.name(), opened);
}

void close_port(std::string_view name) {
  const std::lock_guard lock{objects_mutex()};
  const auto found = open_ports().find(name);
  if (found == open_ports().end())
    refuse(MPI_ERR_PORT, "this process has no open port of that name");
  open_ports().erase(found);
}

void comm_accept(const char* name, MPI_Info given, int root, communicator& ranks, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  const bool is_root = ranks.intra().peer_at(root, MPI_ERR_ROOT) == ranks.rank();
  port at;
  if (const std::lock_guard lock{objects_mutex()};
      is_root && name != nullptr && open_ports().contains(name))
    at = open_ports().at(name);
  made = merge_with_timeout(
      given, {}, is_root, ranks, "MPI_Comm_accept",
      [&](const group& own, const wait_options& options) { return own.accept(at, root, options); });
}

void comm_connect(const char* name, MPI_Info given, int root, communicator& ranks, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  const bool is_root = ranks.intra().peer_at(root, MPI_ERR_ROOT) == ranks.rank();
  made = merge_with_timeout(given, {connect_time}, is_root, ranks, "MPI_Comm_connect",
                            [&](const group& own, const wait_options& options) {
                              return own.connect(is_root && name != nullptr ? name : "", root,
                                                 options);
                            });
}

/// The socket carries only the names of two ports, and so neither job's key.
void comm_join(int socket, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  sockaddr_storage own_end{};
  socklen_t length = sizeof own_end;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&own_end), &length) != 0)
    refuse(MPI_ERR_ARG, "the descriptor {} is no socket", socket);
  const port own_port =
      this_process().host.open_port({.for_other_hosts = own_end.ss_family != AF_UNIX});
  join_offer mine{this_process().host.id(), {}};
  join_offer theirs{};
  write_text(own_port.name(), mine.port_name.data(), mine.port_name.size());
  transfer(socket, std::as_writable_bytes(std::span{&mine, 1}), true);
  transfer(socket, std::as_writable_bytes(std::span{&theirs, 1}), false);
  theirs.port_name.back() = '\0';
  if (mine.id == theirs.id)
    refuse(MPI_ERR_ARG, "both ends of the socket are in this process");
  // The other end may die before it connects, which a port cannot notice.
  constexpr std::chrono::minutes accept_time{1};
  made = hand_out(intercommunicator_from(
      find<communicator>(MPI_COMM_SELF), MPI_ERR_PORT, "MPI_Comm_join", [&](const group& own) {
        return mine.id < theirs.id ? own.accept(own_port, 0, {accept_time})
                                   : own.connect(theirs.port_name.data());
      }));
}

} // namespace troupe::mpi
