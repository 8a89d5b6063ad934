#include "drivers/control/socket_watch.hpp"

#include <sys/socket.h>

#include <fmt/format.h>

namespace troupe::drivers {

void socket_watch::add(protocols::peer_id peer, const std::shared_ptr<const descriptor>& socket,
                       const std::optional<rail_key>& rail) {
  keep_probing(*socket, timeout_);
  const ip_address near = near_end(*socket).address;
  const ip_address far = far_end(*socket).address;
  for (auto [each, end] = sockets_.equal_range(peer); each != end; ++each)
    if (each->second.near == near && each->second.far == far)
      each->second.path.note_working_path();
  sockets_.emplace(peer, watched{socket, rail, near, far, {timeout_, period_}});
}

protocols::path_watch* socket_watch::watch_of(protocols::peer_id peer,
                                              const descriptor& socket) noexcept {
  for (auto [each, end] = sockets_.equal_range(peer); each != end; ++each)
    if (each->second.socket.lock().get() == &socket)
      return &each->second.path;
  return nullptr;
}

void socket_watch::hear(protocols::peer_id peer, const byte_count& sent) noexcept {
  for (auto [each, end] = sockets_.equal_range(peer); each != end; ++each)
    if (each->second.rail == sent.of)
      each->second.path.expect(sent.bytes);
}

socket_watch::findings socket_watch::tick() {
  using decision = protocols::path_watch::decision;
  findings found;
  for (auto each = sockets_.begin(); each != sockets_.end();) {
    auto& [peer, its] = *each;
    const std::shared_ptr<const descriptor> socket = its.socket.lock();
    if (socket == nullptr) {
      each = sockets_.erase(each);
      continue;
    }
    const protocols::path_reading now = read_path(*socket);
    // The kernel counts the SYN of a socket that it has dialled.
    if (its.rail && now.bytes_acknowledged > its.told + 1)
      found.to_tell.emplace_back(peer,
                                 byte_count{*its.rail, its.told = now.bytes_acknowledged - 1});
    const decision state = its.path.tick(now);
    if (state == decision::doubtful)
      found.doubtful.insert(peer);
    if (state == decision::failed) {
      found.failed.emplace(peer, fmt::format("between {} and {}", its.near.text(), its.far.text()));
      // A control socket may still carry the reason in the other direction.
      ::shutdown(socket->get(), its.rail ? SHUT_RDWR : SHUT_RD);
      its.socket.reset();
    }
    ++each;
  }
  return found;
}

} // namespace troupe::drivers
