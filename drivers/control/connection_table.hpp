#pragma once

#include <poll.h>

#include <chrono>
#include <cstddef>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "drivers/control/connection.hpp"
#include "drivers/control/peer_directory.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/logger.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// A node's control sockets, from when they are accepted or dialled until their last frame. The
/// control plane's mutex guards it.
///
/// Calls that cross, or that try several routes, leave two nodes with several sockets. Frames go on
/// the first usable socket, and the node that leads soon ends the others.
class connection_table {
public:
  using clock = std::chrono::steady_clock;

  /// It keeps a copy of `bell`'s descriptor in reserve, for when descriptors run out.
  connection_table(const job_session& session, const protocols::settings& settings,
                   const peer_directory& directory, const doorbell& bell);

  auto begin() noexcept { return connections_.begin(); }
  auto end() noexcept { return connections_.end(); }
  auto begin() const noexcept { return connections_.begin(); }
  auto end() const noexcept { return connections_.end(); }

  /// The connection on which to send to `peer`, or null.
  connection* connection_to(protocols::peer_id peer);

  /// Whether `peer` has a trusted connection, or a call on this host that awaits its answer.
  bool is_calling(protocols::peer_id peer) const;

  /// Adds the listeners and the connections.
  void list(std::vector<pollfd>& sockets) const;

  /// When it must be served, whatever its sockets do.
  clock::time_point next_turn() const;

  /// Accepts the calls at each listener that is `ready`.
  void accept(const std::set<int>& ready);

  /// Calls a peer on this host. Throws `std::system_error`.
  void dial_local(protocols::peer_id peer, const peer_entry& entry);

  /// Takes over the connections of a call to another host.
  void adopt(std::list<connection>& proven) { connections_.splice(connections_.end(), proven); }

  /// Removes and returns the connections of the membership protocol, with their frames.
  std::list<connection> take_member_calls();

  /// Has `drop_finished` end the connections of `peer`: with a goodbye, or with a `complaint`.
  /// Returns false, and changes nothing, if the peer is finished already.
  bool finish(protocols::peer_id peer, std::optional<std::string> complaint);
  bool is_finished(protocols::peer_id peer) const { return finished_.contains(peer); }
  void forget(protocols::peer_id peer) { finished_.erase(peer); }

  /// Keeps the gossip about a rank's loss for `tell_first_losses`, if it is among the first.
  void note_loss(const std::vector<std::byte>& gossip);
  void tell_first_losses(const connection& conn) const;
  void say_goodbye(const connection& conn) const;

  void end_spare_connections();
  void drop_finished();

  /// Drops the callers that are late to prove a key, and the connections that have ended.
  /// `forget_caller` gets each caller that has gone without becoming a peer.
  void drop_strangers(absl::FunctionRef<void(protocols::peer_id)> forget_caller);

  /// Closes every connection.
  void clear() noexcept { connections_.clear(); }

private:
  void warn_of(const connection& refused);
  void accept_calls(const descriptor& listener);
  void await_descriptors(const descriptor& listener, int failure);

  const job_session& session_;
  const peer_directory& directory_;
  const doorbell& bell_;
  std::chrono::nanoseconds connect_timeout_;
  std::chrono::nanoseconds failure_timeout_;
  std::size_t max_handshakes_;
  logger log_;
  std::set<std::string> warnings_; ///< Of callers that were turned away.
  descriptor reserved_descriptor_ = descriptor::copy_of(bell_.get());
  std::optional<clock::time_point> exhausted_since_; ///< Since when descriptors have run out.
  clock::time_point accept_at_;
  bool has_refused_ = false;
  std::list<connection> connections_;
  std::map<protocols::peer_id, std::optional<std::string>> finished_; ///< With any complaint.
  std::vector<std::vector<std::byte>> first_losses_; ///< Gossip that goes before each goodbye.
};

} // namespace troupe::drivers
