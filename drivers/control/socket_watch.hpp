#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "drivers/ip/tcp.hpp"
#include "protocols/path_watch.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// Watches every TCP connection of a node, whoever uses it, until its user closes it.
class socket_watch {
public:
  /// Names a driver's socket to the peer.
  struct rail_key {
    protocols::lane_key lane;
    std::uint64_t rail;

    bool operator==(const rail_key&) const = default;
  };

  /// The body of a `sent` frame.
  struct byte_count {
    rail_key of;
    std::uint64_t bytes;
  };

  struct findings {
    std::map<protocols::peer_id, std::string> failed; ///< With a description of the path.
    std::set<protocols::peer_id> doubtful;
    std::vector<std::pair<protocols::peer_id, byte_count>> to_tell;
  };

  explicit socket_watch(std::chrono::nanoseconds timeout) noexcept
      : timeout_{timeout}, period_{std::max<std::chrono::nanoseconds>(timeout,
                                                                      std::chrono::seconds{1}) /
                                   protocols::path_watch::ticks_per_timeout} {}

  bool empty() const noexcept { return sockets_.empty(); }

  /// How often `tick` must be called.
  std::chrono::nanoseconds period() const noexcept { return period_; }

  /// Null if `socket` is not watched.
  protocols::path_watch* watch_of(protocols::peer_id peer, const descriptor& socket) noexcept;

  /// A new connection also shows older ones between the same addresses that their path works.
  void add(protocols::peer_id peer, const std::shared_ptr<const descriptor>& socket,
           const std::optional<rail_key>& rail = {});

  void hear(protocols::peer_id peer, const byte_count& sent) noexcept;

  /// Checks each socket's path, and shuts down the sockets that have failed.
  findings tick();

private:
  struct watched {
    std::weak_ptr<const descriptor> socket;
    std::optional<rail_key> rail;
    ip_address near;
    ip_address far;
    protocols::path_watch path;
    std::uint64_t told = 0;
  };

  std::chrono::nanoseconds timeout_;
  std::chrono::nanoseconds period_;
  std::multimap<protocols::peer_id, watched> sockets_;
};

} // namespace troupe::drivers
