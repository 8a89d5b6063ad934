#pragma once

#include <deque>
#include <set>

#include "tests/simulation/control/tcp_socket.hpp"

namespace troupe::simulation {

/// Carries segments between numbered hosts, in order and after a delay, unless their way is cut.
class network {
public:
  /// With `caps_back_off`, the hosts run Linux 6.15 or later.
  network(timeline& time, duration latency, bool caps_back_off)
      : time_{time}, latency_{latency}, caps_back_off_{caps_back_off} {}

  timeline& time() const noexcept { return time_; }
  duration latency() const noexcept { return latency_; }
  bool caps_back_off() const noexcept { return caps_back_off_; }

  /// The socket lasts as long as the network, and calls `wake` whenever it may have turned ready.
  tcp_socket& open(socket_address at, std::function<void()> wake);

  /// Null if nobody listens there.
  tcp_socket* listener_at(socket_address where) const;
  void add_listener(tcp_socket& listener);
  std::uint16_t unused_port() noexcept;

  void carry(std::size_t from, std::size_t to, std::function<void()> arrival);

  /// Loses what `from` sends to `to`.
  void cut(std::size_t from, std::size_t to, duration how_long);

  /// Resets the connections between two hosts: all, or some.
  void reset(std::size_t one, std::size_t other);

  /// The host forgets its connections, and answers nothing until it is switched on.
  void switch_off(std::size_t host);
  void switch_on(std::size_t host) { switched_off_.erase(host); }

private:
  struct way {
    moment cut_until;
    moment last_arrival;
  };

  timeline& time_;
  duration latency_;
  bool caps_back_off_;
  std::deque<tcp_socket> sockets_;
  std::map<std::pair<std::size_t, std::uint16_t>, tcp_socket*> listeners_; ///< The last on a port.
  std::map<std::pair<std::size_t, std::size_t>, way> ways_;
  std::set<std::size_t> switched_off_;
  std::uint64_t ports_ = 0;
};

} // namespace troupe::simulation
