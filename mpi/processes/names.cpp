// Published names. Each is an abstract Unix socket of its publisher, which answers with the port.
// So a user's jobs on one host find each other with no server, and a name ends with its process.

#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/objects/descriptor.hpp"

namespace troupe::mpi {
namespace {

/// Two jobs may publish the same name. So each has a scope of its own, which is asked first, and
/// the job that publishes first also gets the scope that all jobs share.
std::array<std::string, 2> scopes() {
  const char* const job = std::getenv("MPIEXEC_JOB");
  return {job != nullptr ? job : to_string(this_process().peers.front()), "all"};
}

/// Binds or connects a new socket. The descriptor is empty if that fails.
template <class Attach>
descriptor socket_for(const std::string& scope, std::string_view service, Attach attach) {
  sockaddr_un at{AF_UNIX, {}};
  fmt::format_to_n(&at.sun_path[1], sizeof at.sun_path - 1, "troupe-name-{}-{:016x}-{}",
                   ::geteuid(), mix(0, service), scope);
  descriptor socket{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  if (!socket)
    refuse(MPI_ERR_OTHER, "cannot create a socket: {}", std::generic_category().message(errno));
  return attach(socket.get(), reinterpret_cast<const sockaddr*>(&at), sizeof at) == 0
             ? std::move(socket)
             : descriptor{};
}

/// An abstract socket has no permissions, and a port's name is a secret.
bool is_from_same_user(const descriptor& socket) {
  ucred other{};
  socklen_t length = sizeof other;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 &&
         other.uid == ::geteuid();
}

class name_server {
public:
  name_server(descriptor listener, std::string port)
      : listener_{std::move(listener)}, port_{std::move(port)} {
    ::listen(listener_.get(), SOMAXCONN);
    // The thread inherits this mask, and so takes none of the program's signals.
    sigset_t all;
    sigset_t old;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &old);
    const absl::Cleanup restore = [&] { ::pthread_sigmask(SIG_SETMASK, &old, nullptr); };
    thread_ = std::jthread{[this] { answer(); }};
  }

  name_server(const name_server&) = delete;
  name_server& operator=(const name_server&) = delete;
  ~name_server() { ::shutdown(listener_.get(), SHUT_RDWR); }

  const std::string& port() const noexcept { return port_; }

private:
  void answer() const {
    for (;;) {
      const descriptor asker{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
      if (!asker && errno == EINVAL)
        return;
      if (!asker)
        std::this_thread::sleep_for(std::chrono::milliseconds{20});
      else if (is_from_same_user(asker))
        ::send(asker.get(), port_.c_str(), port_.size() + 1, MSG_NOSIGNAL);
    }
  }

  descriptor listener_;
  std::string port_;
  std::jthread thread_;
};

/// Under `objects_mutex`. A name has an entry for each of its scopes.
std::multimap<std::string, name_server, std::less<>>& published() {
  static auto& all = *new std::multimap<std::string, name_server, std::less<>>;
  return all;
}

} // namespace

void publish_name(std::string_view service, const hints& /*given*/, std::string_view port) {
  if (port.size() >= MPI_MAX_PORT_NAME)
    refuse(MPI_ERR_PORT, "a port's name has fewer than {} characters, and not {}",
           MPI_MAX_PORT_NAME, port.size());
  for (bool is_own_scope = true; const std::string& scope : scopes()) {
    descriptor listener = socket_for(scope, service, ::bind);
    if (std::exchange(is_own_scope, false) && !listener)
      refuse(MPI_ERR_SERVICE, "{:?} has been published already", service);
    if (const std::lock_guard lock{objects_mutex()}; listener)
      published().emplace(std::piecewise_construct, std::tuple{service},
                          std::tuple{std::move(listener), std::string{port}});
  }
}

void unpublish_name(std::string_view service, const hints& /*given*/, std::string_view port) {
  const std::lock_guard lock{objects_mutex()};
  const auto [first, last] = published().equal_range(service);
  if (first == last || first->second.port() != port)
    refuse(MPI_ERR_SERVICE, "this process has not published {:?} for that port", service);
  published().erase(first, last);
}

void lookup_name(std::string_view service, const hints& /*given*/, char* port) {
  out(port, "port_name");
  for (const std::string& scope : scopes()) {
    std::array<char, MPI_MAX_PORT_NAME + 1> answer{};
    const descriptor socket = socket_for(scope, service, ::connect);
    if (socket && is_from_same_user(socket) &&
        TEMP_FAILURE_RETRY(::recv(socket.get(), answer.data(), MPI_MAX_PORT_NAME, 0)) > 0)
      return void(write_text(answer.data(), port, MPI_MAX_PORT_NAME));
  }
  refuse(MPI_ERR_NAME, "no process of this user, on this host, publishes {:?}", service);
}

} // namespace troupe::mpi
