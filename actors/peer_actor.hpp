#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// Takes the link to one peer through its life: it chooses a driver, and ends the link in the order
/// that frees every buffer safely.
class peer_actor : public lane_actor<open_link, offered, card_received, peer_gone, link_broken,
                                     leave_peer, abandon_peer, flushed, disconnected> {
public:
  peer_actor(caf::actor_config& config, const directory& known, const route* to)
      : lane_actor{config, known}, to_{*to} {}

  void on(open_link request);
  void on(offered answer);
  void on(card_received theirs);
  void on(peer_gone peer);
  void on(link_broken link);
  void on(leave_peer request);
  void on(abandon_peer request);
  void on(flushed track);
  void on(disconnected driver);

private:
  //   opening -> connected -> ending -> ended, and any of the first two may skip to ending
  enum class state { opening, connected, ending, ended };

  void connect_if_ready();
  void hang_up(protocols::loss why, const std::optional<std::string>& complaint);
  void end(protocols::loss why, bool drain);
  void disconnect(const driver_entry& driver, bool drain);
  void report_if_ended();
  void report();

  const route& to_;
  state state_ = state::opening;
  std::vector<const driver_entry*> asked_; ///< The drivers that may hold something of this link.
  std::size_t answers_ = 0;
  std::size_t disconnecting_ = 0;
  drivers::card mine_;
  std::vector<const driver_entry*> usable_;
  std::string failures_;
  std::optional<drivers::card> theirs_;
  int flushes_ = 0;
  shared_loss lost_;
};

} // namespace troupe::actors
