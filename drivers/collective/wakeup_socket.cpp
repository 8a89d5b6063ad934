#include "drivers/collective/wakeup_socket.hpp"

#include <sys/socket.h>

#include <functional>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/abstract_socket.hpp"
#include "drivers/control/frame.hpp"

namespace troupe::drivers {
namespace {

descriptor make_datagram_socket() {
  return descriptor{checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                            "cannot create a socket")};
}

constexpr const char* wakeup_prefix = "troupe-group";

} // namespace

wakeup_socket::wakeup_socket() : socket_{make_datagram_socket()} {
  ::randombytes_buf(&address_, sizeof address_);
  checked(with_abstract_name(wakeup_prefix, address_.name, std::bind_front(::bind, get())),
          "cannot name a socket");
}

void wakeup_socket::wake(std::uint64_t name) const noexcept {
  with_abstract_name(wakeup_prefix, name,
                     std::bind_front(::sendto, get(), nullptr, std::size_t{0}, MSG_NOSIGNAL));
}

void wakeup_socket::clear() const noexcept {
  // A stranger could keep it full for ever.
  for (int left = 256; left > 0 && ::recv(get(), nullptr, 0, 0) >= 0; --left) {
  }
}

void wakeup_socket::give(const address& to, const descriptor& file) {
  constexpr const char* failure = "cannot pass shared memory to a rank";
  const descriptor sender = make_datagram_socket();
  checked(with_abstract_name(wakeup_prefix, to.name, std::bind_front(::connect, sender.get())),
          failure);
  if (const auto code = send_frame(sender, frame_kind::ticket, body_of(to.secret), {&file, 1}))
    throw std::system_error{code, failure};
}

descriptor wakeup_socket::take() const {
  for (frame given; receive_frame(socket_, given) == receipt::frame;)
    if (given.body.size() == address_.secret.size() && given.descriptors.size() == 1 &&
        ::sodium_memcmp(given.body.data(), address_.secret.data(), given.body.size()) == 0)
      return std::move(given.descriptors.front());
  throw std::runtime_error{"the group's shared memory has not come"};
}

} // namespace troupe::drivers
