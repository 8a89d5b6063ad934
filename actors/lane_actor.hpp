#pragma once

#include <concepts>
#include <deque>
#include <vector>

#include "actors/lane.hpp"
#include "actors/messages.hpp"
#include "drivers/logger.hpp"
#include "protocols/partitions.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {
class memories;
class control_plane;
} // namespace troupe::drivers

namespace troupe::detail {
class packet_stock;
} // namespace troupe::detail

namespace troupe::actors {

class callbacks;
class guests;
class progress;

/// What every actor of a lane may know. Once the lane runs, only drivers are ever added.
struct directory {
  detail::engine& owner;
  caf::actor_system& system;
  const caf::node_id& own_node;
  lane& home;
  guests& users;
  callbacks& calls;
  progress& pace;
  drivers::control_plane& control;
  const protocols::settings& settings;
  protocols::peer_id self;
  protocols::membership universe;
  const protocols::partition_table& partitions;
  bool is_member; ///< Of a cluster.
  protocols::lane_key key;
  std::shared_ptr<detail::packet_stock> packets; ///< Null if it has no pool.
  std::shared_ptr<const drivers::memories> memories;
  drivers::logger log{settings};
  std::uint64_t memcpy_bandwidth = 1;
  node_actor* node = nullptr;
  matcher* matching = nullptr;
  dispatcher* dispatching = nullptr;
  postmaster* post = nullptr;
  registrar* names = nullptr;
  conductor* conducting = nullptr;
  convener* convening = nullptr;
  relay* relaying = nullptr;
  gate* gating = nullptr;
  orderer* ordering = nullptr;
  herald* heralding = nullptr;
  porter* porting = nullptr;
  foreman* staging = nullptr;
  usher* ushering = nullptr;
  arbiter* judging = nullptr;
  actors::revoker* revoker = nullptr;
  std::deque<driver_entry> drivers = {};
  std::vector<protocols::link_plan::refusal> unavailable = {}; ///< Drivers that were not made.
};

/// An engine actor. It handles each of `Messages` in a member function called `on`.
template <class... Messages>
class lane_actor : public pinned_actor {
public:
  template <class Message>
  static constexpr bool accepts = (std::same_as<Message, Messages> || ...);

  lane_actor(caf::actor_config& config, const directory& known)
      : pinned_actor{config, known.home}, known_{known} {}

protected:
  template <class Actor, class Message>
  [[gnu::always_inline]] void tell(Actor* recipient, Message message) noexcept {
    home().deliver(*recipient, std::move(message));
  }

  const directory& known_;
};

} // namespace troupe::actors
