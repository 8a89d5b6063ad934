#include "tests/simulation/control/system_calls.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "tests/simulation/control/process.hpp"

namespace troupe::simulation {

drivers::ip_endpoint endpoint_of(socket_address at) {
  const auto last = static_cast<unsigned char>(at.host + 1);
  return {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, last}}, at.port};
}

namespace {

void assume(bool holds, const char* violation) {
  if (holds)
    return;
  std::fprintf(stderr, "a system call %s\n", violation);
  std::abort();
}

process& caller() {
  assume(process::running() != nullptr, "comes from outside the simulated processes");
  return *process::running();
}

std::shared_ptr<open_file> file_of(int number) {
  std::shared_ptr<open_file> found = caller().descriptors().find(number);
  assume(found != nullptr, "uses a descriptor that is not open");
  return found;
}

/// Null for a Unix socket, and in a process that has been killed.
tcp_socket* socket_of(int number) {
  return file_of(number)->socket;
}

int add_socket(tcp_socket* socket, int type) {
  auto file = std::make_shared<open_file>(socket);
  file->type = type;
  return caller().descriptors().add(std::move(file));
}

/// Turns a negative result into `errno`.
template <class Result>
Result as_call(Result result) {
  if (result < 0)
    errno = static_cast<int>(-result);
  return std::max<Result>(result, -1);
}

socket_address address_in(const sockaddr* system) {
  const drivers::ip_endpoint given = drivers::ip_endpoint::of(system).value();
  return {given.address.bytes.back() - std::size_t{1}, given.port};
}

int write_address(socket_address at, sockaddr* system, socklen_t* length) {
  sockaddr_storage whole{};
  *length = endpoint_of(at).write(whole);
  std::memcpy(system, &whole, *length);
  return 0;
}

/// As in Linux, a socket that another thread closes meanwhile stays open until this returns.
int await_descriptors(std::span<pollfd> awaited, std::optional<duration> limit) {
  std::vector<std::pair<std::shared_ptr<open_file>, short>> held;
  for (const pollfd& each : awaited)
    if (auto file = caller().descriptors().find(each.fd))
      held.emplace_back(std::move(file), each.events);
  if (limit)
    caller().sleep(*limit, [&held] {
      return std::ranges::any_of(held, [](auto& each) { return each.first->events(each.second); });
    });
  int ready = 0;
  for (pollfd& each : awaited) {
    const auto file = caller().descriptors().find(each.fd);
    const short closed = each.fd >= 0 ? POLLNVAL : 0;
    each.revents = file != nullptr ? file->events(each.events) : closed;
    ready += each.revents != 0 ? 1 : 0;
  }
  return ready;
}

long send_bytes(int number, const void* bytes, std::size_t count) {
  tcp_socket* const socket = socket_of(number);
  return as_call(socket != nullptr ? socket->send({static_cast<const char*>(bytes), count})
                                   : -EPIPE);
}

struct interface_list {
  ifaddrs entry;
  std::string name = interface_name;
  sockaddr_storage address;
  sockaddr_in netmask;
};

/// For the descriptors and calls that are not simulated.
template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int socket(int family, int type, int /*protocol*/) noexcept {
  process& own = caller();
  const bool is_tcp = family == AF_INET && !own.is_killed();
  return add_socket(is_tcp ? &own.wires().open({own.host()}, [&own] { own.notify(); }) : nullptr,
                    type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK));
}

int bind(int number, const sockaddr* at, socklen_t /*length*/) noexcept {
  tcp_socket* const own = socket_of(number);
  return own != nullptr ? as_call(own->bind(address_in(at).port)) : 0;
}

int listen(int number, int /*backlog*/) noexcept {
  if (tcp_socket* const own = socket_of(number))
    own->listen();
  return 0;
}

int accept4(int number, sockaddr* /*from*/, socklen_t* /*length*/, int /*flags*/) {
  tcp_socket* const listener = socket_of(number);
  tcp_socket* const accepted = listener != nullptr ? listener->accept() : nullptr;
  return accepted != nullptr ? add_socket(accepted, SOCK_STREAM) : as_call(-EAGAIN);
}

int connect(int number, const sockaddr* to, socklen_t /*length*/) {
  tcp_socket* const own = socket_of(number);
  if (own != nullptr)
    own->connect(address_in(to));
  return as_call(own != nullptr ? -EINPROGRESS : -ENETUNREACH);
}

int shutdown(int number, int how) noexcept {
  if (tcp_socket* const own = socket_of(number))
    own->shut_down(how != SHUT_WR, how != SHUT_RD);
  return 0;
}

int getsockname(int number, sockaddr* at, socklen_t* length) noexcept {
  const tcp_socket* const own = socket_of(number);
  return own != nullptr ? write_address(own->near(), at, length) : as_call(-ENOTSOCK);
}

int getpeername(int number, sockaddr* at, socklen_t* length) noexcept {
  const tcp_socket* const own = socket_of(number);
  return own != nullptr && own->is_connected() ? write_address(own->far(), at, length)
                                               : as_call(-ENOTCONN);
}

int setsockopt(int number, int level, int option, const void* value,
               socklen_t /*length*/) noexcept {
  constexpr int tcp_rto_max_ms = 44;
  tcp_socket* const own = level == IPPROTO_TCP ? socket_of(number) : nullptr;
  if (own != nullptr && option == TCP_KEEPIDLE)
    own->keep_alive(*static_cast<const int*>(value) * 1s);
  if (own != nullptr && option == tcp_rto_max_ms && caller().wires().caps_back_off())
    own->cap_back_off(*static_cast<const int*>(value) * 1ms);
  return 0;
}

int getsockopt(int number, int level, int option, void* value, socklen_t* /*length*/) noexcept {
  // A channel that has yet to be dialled has no descriptor.
  if (number < 0)
    return as_call(-EBADF);
  tcp_socket* const own = socket_of(number);
  if (level == SOL_SOCKET && option == SO_TYPE)
    *static_cast<int*>(value) = file_of(number)->type;
  else if (own != nullptr && level == SOL_SOCKET && option == SO_ERROR)
    *static_cast<int*>(value) = own->take_error();
  else if (own != nullptr && level == IPPROTO_TCP && option == TCP_INFO)
    own->describe(*static_cast<tcp_info*>(value));
  else
    return as_call(-ENOPROTOOPT);
  return 0;
}

ssize_t send(int number, const void* bytes, std::size_t count, int /*flags*/) {
  return send_bytes(number, bytes, count);
}

ssize_t recv(int number, void* into, std::size_t count, int flags) {
  tcp_socket* const own = socket_of(number);
  return as_call(own != nullptr
                     ? own->receive({static_cast<char*>(into), count}, (flags & MSG_PEEK) != 0)
                     : -EAGAIN);
}

/// It reads more arguments than some calls have, as the C library's does.
[[gnu::no_sanitize_address]] long syscall(long call, ...) noexcept {
  std::va_list list;
  va_start(list, call);
  const long first = va_arg(list, long);
  void* const second = va_arg(list, void*);
  const auto third = va_arg(list, std::size_t);
  const long fourth = va_arg(list, long);
  const long fifth = va_arg(list, long);
  const long sixth = va_arg(list, long);
  va_end(list);
  if (call == SYS_sendto)
    return send_bytes(static_cast<int>(first), second, third);
  if (call == SYS_recvfrom)
    return recv(static_cast<int>(first), second, third, 0);
  return original<long(long, ...)>("syscall")(call, first, second, third, fourth, fifth, sixth);
}

int ioctl(int number, unsigned long request, ...) noexcept {
  assume(request == FIONREAD, "is not simulated");
  std::va_list list;
  va_start(list, request);
  const tcp_socket* const own = socket_of(number);
  *va_arg(list, int*) = own != nullptr ? static_cast<int>(own->unread()) : 0;
  va_end(list);
  return 0;
}

int fcntl(int number, int command, ...) {
  assume(command == F_DUPFD_CLOEXEC, "is not simulated");
  return caller().descriptors().add(file_of(number));
}

int close(int number) {
  if (number < descriptor_table::first)
    return original<int(int)>("close")(number);
  file_of(number);
  caller().descriptors().close(number);
  return 0;
}

int eventfd(unsigned /*count*/, int /*flags*/) noexcept {
  return caller().descriptors().add(std::make_shared<open_file>());
}

int eventfd_write(int number, eventfd_t rings) {
  file_of(number)->rings += rings;
  return 0;
}

int eventfd_read(int number, eventfd_t* rings) {
  *rings = std::exchange(file_of(number)->rings, 0);
  return *rings != 0 ? 0 : as_call(-EAGAIN);
}

/// The engine calls it with a mutex locked, and waits there only for room, which is never short.
int poll(pollfd* awaited, nfds_t count, int /*limit*/) {
  return await_descriptors({awaited, count}, std::nullopt);
}

int ppoll(pollfd* awaited, nfds_t count, const timespec* limit, const sigset_t* /*signals*/) {
  return await_descriptors({awaited, count}, limit->tv_sec * 1s + limit->tv_nsec * 1ns);
}

int getifaddrs(ifaddrs** first) noexcept {
  auto* const made = std::make_unique<interface_list>().release();
  endpoint_of({caller().host()}).write(made->address);
  made->netmask = {AF_INET, 0, {htonl(0xffff'ff00)}, {}};
  made->entry.ifa_name = made->name.data();
  made->entry.ifa_flags = IFF_UP;
  made->entry.ifa_addr = reinterpret_cast<sockaddr*>(&made->address);
  made->entry.ifa_netmask = reinterpret_cast<sockaddr*>(&made->netmask);
  made->entry.ifa_data = made;
  *first = &made->entry;
  return 0;
}

void freeifaddrs(ifaddrs* first) noexcept {
  delete static_cast<interface_list*>(first->ifa_data);
}

unsigned if_nametoindex(const char* /*name*/) noexcept {
  return 2;
}

} // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

} // namespace troupe::simulation
