#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/transport/rail_negotiation.hpp"

namespace troupe::actors {

/// Takes the link to one peer through its life: it chooses the rails, and ends the link in the
/// order that frees every buffer safely.
class peer_actor : public lane_actor<open_link, peer_reached, offered, link_tried, probe_ended,
                                     timeout, address_received, socket_made, rail_connected,
                                     peer_ready, inspect_link, peer_gone, link_broken, rail_failed,
                                     leave_peer, abandon_peer, flushed, disconnected, retire> {
public:
  peer_actor(caf::actor_config& config, const environment& known, const route* to)
      : lane_actor{config, known}, to_{*to} {}

  // Opening.
  void on(open_link request);
  void on(peer_reached peer);
  void on(offered answer);
  void on(link_tried answer);
  void on(const probe_ended& probe);
  void on(timeout timer);
  void on(address_received theirs);
  void on(socket_made made);
  void on(rail_connected rail);
  void on(peer_ready peer);
  void on(inspect_link request);

  // Ending.
  void on(peer_gone peer);
  void on(link_broken link);
  void on(const rail_failed& rail);
  void on(leave_peer request);
  void on(abandon_peer request);
  void on(flushed track);
  void on(disconnected driver);
  void on(retire request);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  /// In this order; each may skip to `ending`.
  enum class state { calling, offering, connecting, confirming, connected, ending, ended };

  bool is_in(std::initializer_list<state> any) const noexcept {
    return std::ranges::find(any, state_) != any.end();
  }

  void make_offers(std::vector<protocols::ip_route> routes);
  template <class Answer>
  void negotiate_with(Answer answer);
  void negotiate();
  void use_rails(link_rails chosen);
  void connect_rails();
  void connect_socket(std::uint32_t index);
  void log_rails() const;
  void start_sending();
  void answer_inspections();

  void hang_up(protocols::loss why, const std::optional<std::string>& complaint);
  void end(protocols::loss why, bool drain);
  void disconnect(const driver_entry& driver, bool drain);
  void report_if_ended();
  void report();

  const route& to_;
  state state_ = state::calling;
  rail_negotiation negotiation_{known_, to_, this};
  std::size_t connecting_ = 0;    ///< Rails that have yet to connect.
  std::size_t disconnecting_ = 0; ///< Drivers that have yet to disconnect.
  link_rails link_;
  /// By rail. A socket can come before the peer's endpoint address has been read.
  std::array<std::shared_ptr<const int>, protocols::max_rails> sockets_;
  bool peer_ready_ = false;
  std::vector<inspect_link> inspections_;
  bool leaving_ = false;
  std::size_t drained_services_ = 0;
  int flushed_tracks_ = 0;
  shared_loss lost_;
};

} // namespace troupe::actors
