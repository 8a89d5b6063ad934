#pragma once

#include <sys/socket.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "drivers/doorbell.hpp"
#include "drivers/ip/tcp.hpp"

namespace troupe::test {

/// A port forward on loopback, which can watch and meddle.
class forwarder {
public:
  /// Sees what a caller sends, with the number of its connection. Bytes that it erases are lost.
  using filter = std::function<void(std::size_t connection, std::string& bytes)>;

  explicit forwarder(const std::string& target)
      : target_{drivers::resolve(target).endpoints.at(0)} {}

  forwarder(const forwarder&) = delete;
  forwarder& operator=(const forwarder&) = delete;

  ~forwarder() {
    stop_.ring();
    thread_.join();
  }

  std::string address() const { return drivers::near_end(listener_).text(); }
  std::size_t connections() const { return connections_; }

  void set_filter(filter given) {
    const std::lock_guard lock{mutex_};
    filter_ = std::move(given);
  }

private:
  /// Entry `2 n` is the socket of caller `n`, and the next one leads to the target.
  void run() {
    std::vector<drivers::descriptor> sockets;
    for (;;) {
      std::vector<pollfd> awaited{{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
      for (const drivers::descriptor& each : sockets)
        awaited.push_back({each.get(), POLLIN, 0});
      drivers::await_any(awaited, std::chrono::hours{1});
      if (awaited[0].revents != 0)
        return;
      for (std::size_t index = 0; index < sockets.size(); ++index)
        if (awaited[2 + index].revents != 0 && sockets[index] && !pass_on(sockets, index))
          sockets[index] = {}, sockets[index ^ 1] = {};
      if (awaited[1].revents == 0)
        continue;
      sockets.emplace_back(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      ::fcntl(sockets.emplace_back(drivers::dial({target_})).get(), F_SETFL, 0);
      ++connections_;
    }
  }

  bool pass_on(const std::vector<drivers::descriptor>& sockets, std::size_t index) {
    std::string bytes(1 << 16, '\0');
    const ssize_t got = ::recv(sockets[index].get(), bytes.data(), bytes.size(), 0);
    if (got <= 0)
      return false;
    bytes.resize(static_cast<std::size_t>(got));
    if (const std::lock_guard lock{mutex_}; index % 2 == 0 && filter_)
      filter_(index / 2, bytes);
    return ::send(sockets[index ^ 1].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) >= 0;
  }

  drivers::ip_endpoint target_;
  drivers::descriptor listener_ = drivers::listen_at(target_.with_port(0));
  drivers::doorbell stop_;
  std::atomic<std::size_t> connections_ = 0;
  std::mutex mutex_;
  filter filter_;
  std::thread thread_{[this] { run(); }};
};

} // namespace troupe::test
