// What a job needs to start others, and to be found by them. See docs/spawning.md.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace troupe {

namespace drivers {
class port_listener;
} // namespace drivers

/// One program of a job, as `troupe run` would be given it.
struct program {
  std::vector<std::string> command = {}; ///< A name without a slash is looked for in `PATH`.
  int ranks = 1;
  std::string name = {};   ///< Its partition's name; by default, its file's name.
  std::string folder = {}; ///< Where it starts; by default, the caller's working folder.
  std::map<std::string, std::string> variables = {}; ///< Added to the launcher's environment.
};

/// Options of `node::open_port`.
struct port_options {
  /// Listens on the network too. So does the port of a job that spans hosts, or that has the
  /// setting `advertise` or `port_range`.
  bool for_other_hosts = false;
};

/// Where `group::accept` waits for `group::connect`. It closes with its last copy.
class port {
public:
  /// No port, which will do for the ranks other than the root.
  port() = default;

  /// For `group::connect`; under 256 characters. It holds a secret: whoever knows it can connect.
  const std::string& name() const noexcept { return name_; }

private:
  friend class group;
  friend class node;

  port(std::shared_ptr<drivers::port_listener> listener, std::string name) noexcept
      : listener_{std::move(listener)}, name_{std::move(name)} {}

  std::shared_ptr<drivers::port_listener> listener_;
  std::string name_;
};

/// Gives `mine` to the root of another group, and returns what that root has given. The bytes hold
/// the keys of the jobs, so they must travel over a private channel.
using root_exchange = std::function<std::vector<std::byte>(std::span<const std::byte> mine)>;

} // namespace troupe
