#pragma once

#include <map>
#include <optional>

#include "actors/transport/service.hpp"
#include "protocols/multicast_relay.hpp"

namespace troupe::actors {

/// Its `parts` are its sends, which report to the relay.
struct multicast_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override;
  operation_traits traits() const noexcept override {
    return {.is_collective = true, .is_revocable = true, .carries_data = true};
  }
  std::optional<ordering_domain> domain() const noexcept override {
    return ordering_domain{"send", context};
  }
};

/// The memory of segment `index`, cut short if `whole` is smaller than the multicast.
detail::placement segment_of(const detail::placement& whole, const protocols::relay_order& order,
                             std::uint32_t index);

/// Sees a lane's own multicasts leave, and passes others' down their trees. Owns the payloads that
/// it has fetched before a receive has matched them.
class relay : public service_actor<start_operation, cancel, offer_arrived, claim_offer,
                                   transfer_done, timeout, control_arrived, peer_down, link_freed,
                                   group_revoked, drain, report_waits> {
public:
  using service_actor::service_actor;

  void on(start_operation multicast);
  void on(cancel request);
  void on(offer_arrived order);
  void on(claim_offer claim);
  void on(transfer_done transfer);
  void on(timeout watchdog);
  void on(control_arrived message);
  void on(const peer_down& peer);
  void on(link_freed link) { protocol_.forget(link.id); }
  void on(const group_revoked& group);
  void on(drain request);
  void on(const report_waits& request);

private:
  using action = protocols::multicast_relay::action;

  /// The memory of a multicast on its way through this node, and the transfers of its segments.
  struct transit {
    operation* receive = nullptr; ///< The application's, until it is finished.
    buffer payload = {};          ///< Empty if a leaf receives into the caller's buffer.
    std::map<std::pair<peer, std::uint32_t>, transfer*> segments = {};
  };

  void note_part(const transfer& part);
  void perform_actions();
  void perform(const action& next);
  void prepare(std::uint64_t id);
  void move_segment(const action& next);
  void deliver(const action& next);
  void keep_watch();

  std::map<operation*, std::size_t> unsent_; ///< How many sends each own multicast has left.
  protocols::multicast_relay protocol_{known_.settings.relay_memory};
  std::map<std::uint64_t, transit> transits_; ///< By id.
  bool has_watchdog_ = false;
};
} // namespace troupe::actors
