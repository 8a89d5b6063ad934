#pragma once

#include <bitset>
#include <list>
#include <map>
#include <vector>

#include "drivers/control/control_plane.hpp"
#include "drivers/control/dialler.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {

/// Makes the sockets that drivers need. Each dials the control port and opens with an `attach`,
/// whose token has come over a control socket. So it needs no handshake here, and only the end that
/// was able to call must dial.
class rail_sockets {
public:
  using clock = std::chrono::steady_clock;

  /// The body of an `attach` frame.
  struct label {
    protocols::peer_id caller; ///< As the callee knows it.
    protocols::lane_key lane;
    std::uint64_t rail;
    socket_token token;
  };

  struct outcome {
    protocols::peer_id peer;
    protocols::lane_key lane;
    std::uint32_t rail;
    std::shared_ptr<const descriptor> socket;
    std::string failure = {};
  };

  explicit rail_sockets(std::chrono::nanoseconds connect_timeout) noexcept
      : connect_timeout_{connect_timeout} {}

  /// Makes the token for a lane's endpoint address.
  socket_token invite(protocols::peer_id peer, protocols::lane_key lane);

  void dial(protocols::peer_id peer, const label& says, const dial_plan& plan);

  /// Fails that rail unless the peer attaches its socket in time.
  void await(protocols::peer_id peer, protocols::lane_key lane, std::uint32_t rail);

  /// Takes a socket if its label is right. Each token serves once for each rail.
  void attach(const label& says, std::shared_ptr<const descriptor> socket);

  void report(outcome made) { outcomes_.push_back(std::move(made)); }

  void forget(protocols::peer_id peer);

  void list(std::vector<pollfd>& sockets) const;
  clock::time_point next_turn() const noexcept;

  /// Advances the dials, and gives all that has succeeded or failed since the last call.
  std::vector<outcome> serve();

private:
  using link_key = std::pair<protocols::peer_id, protocols::lane_key>;

  struct invitation {
    socket_token token{};
    std::bitset<protocols::max_rails> attached = {};
  };

  struct pending {
    protocols::peer_id peer;
    label says;
    clock::time_point deadline;
    std::optional<dialler> dialling = {};
  };

  bool advance(pending& rail);

  std::chrono::nanoseconds connect_timeout_;
  std::map<link_key, invitation> invitations_;
  std::list<pending> pending_;
  std::vector<outcome> outcomes_;
};

} // namespace troupe::drivers
