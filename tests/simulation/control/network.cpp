#include "tests/simulation/control/network.hpp"

#include <algorithm>
#include <cerrno>

namespace troupe::simulation {

tcp_socket& network::open(socket_address at, std::function<void()> wake) {
  return sockets_.emplace_back(*this, at, std::move(wake));
}

tcp_socket* network::listener_at(socket_address where) const {
  const auto found = listeners_.find({where.host, where.port});
  return found != listeners_.end() && found->second->is_listening() ? found->second : nullptr;
}

void network::add_listener(tcp_socket& listener) {
  listeners_[{listener.near().host, listener.near().port}] = &listener;
}

std::uint16_t network::unused_port() noexcept {
  return static_cast<std::uint16_t>(32'768 + ports_++ % 32'768);
}

void network::carry(std::size_t from, std::size_t to, std::function<void()> arrival) {
  way& its = ways_[{from, to}];
  if (time_.now() < its.cut_until)
    return;
  time_.note(from << 8 | to);
  time_.in_order(its.last_arrival, 10us + time_.up_to(latency_),
                 [this, to, arrival = std::move(arrival)] {
                   if (!switched_off_.contains(to))
                     arrival();
                 });
}

void network::cut(std::size_t from, std::size_t to, duration how_long) {
  moment& until = ways_[{from, to}].cut_until;
  if (from != to)
    until = std::max(until, time_.now() + how_long);
}

void network::reset(std::size_t one, std::size_t other) {
  const bool spares_some = time_.one_in(2);
  for (tcp_socket& each : sockets_)
    if (each.is_connected() && each.near().host == one && each.far().host == other &&
        !(spares_some && time_.one_in(2)))
      each.abort();
}

void network::switch_off(std::size_t host) {
  switched_off_.insert(host);
  for (tcp_socket& each : sockets_)
    if (each.near().host == host)
      each.fail(ENETDOWN);
}

} // namespace troupe::simulation
