#pragma once

#include <memory>
#include <set>
#include <vector>

#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// Owns one driver, and makes every call to its sending side.
class driver_actor : public lane_actor<make_offer, connect_link, disconnect_link, link_quiet,
                                       lend_window, send_lent, send_segments, send_data,
                                       expose_payload, conceal_payload, read_payload> {
public:
  driver_actor(caf::actor_config& config, const directory& known, std::unique_ptr<driver> owned,
               const driver_entry* entry)
      : lane_actor{config, known}, driver_{std::move(owned)}, entry_{*entry} {}

  void on(make_offer request);
  void on(connect_link request);
  void on(disconnect_link request);
  void on(link_quiet link);
  void on(lend_window request);
  void on(send_lent packet);
  void on(send_segments packet);
  void on(send_data packet);
  void on(expose_payload request);
  void on(conceal_payload request);
  void on(read_payload request);

private:
  const route& route_of(link_id link) const { return *routes_[protocols::index_of(link)]; }

  void after_send();

  std::unique_ptr<driver> driver_;
  const driver_entry& entry_;
  std::set<link_id> offered_; ///< And not connected.
  std::vector<const route*> routes_;
};

} // namespace troupe::actors
