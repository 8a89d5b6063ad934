// Ports, at which the roots of two jobs find each other. The ends are a job of two, whose key is in
// the port's name, so that they prove themselves as any nodes do.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "drivers/control/connection.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

struct port_address {
  port_secret secret;
  std::vector<ip_endpoint> endpoints = {}; ///< Empty if only its own host can call it.

  /// It leaves out the endpoints that do not fit 255 characters.
  std::string name() const;

  /// Throws `errc::cannot_join`.
  static port_address named(std::string_view name);
};

/// Throws to end a wait. It is called some twenty times a second.
using wait_check = std::function<void()>;

/// A call that has been accepted. Its ends take turns, and a message ends with its first frame that
/// is not full. What fails throws `errc::cannot_join`, and so does a wait of `timeout` for the
/// other end.
class port_call {
public:
  port_call(connection other, std::chrono::nanoseconds timeout) noexcept
      : other_{std::move(other)}, timeout_{timeout} {}

  void send(std::span<const std::byte> message);
  std::vector<std::byte> receive(const wait_check& check = [] {});

private:
  void check_timeout(int waits) const;

  connection other_;
  std::chrono::nanoseconds timeout_;
};

/// Waits until the port accepts this call, of which the caller then has the first turn.
port_call call_port(const port_address& address, const protocols::settings& settings,
                    const wait_check& check);

class port_listener {
public:
  port_listener(bool is_on_network, const protocols::settings& settings);

  const port_address& address() const noexcept { return address_; }

  /// The next call, and its first message. Any thread may call.
  std::pair<port_call, std::vector<std::byte>> accept(const wait_check& check);

private:
  void take_calls();

  port_address address_;
  std::size_t max_strangers_;
  std::chrono::nanoseconds failure_timeout_;
  std::vector<descriptor> listeners_;
  std::timed_mutex mutex_;
  std::list<connection> callers_;
};

} // namespace troupe::drivers
