#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>

#include "actors/transport/service.hpp"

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

/// One of the segments in which `whole` travels, or what of it lies within `whole`.
detail::placement segment_of(const detail::placement& whole, const protocols::relay_order& order,
                             std::uint32_t index);

/// Sees a lane's own multicasts leave, and passes others' down their trees. Owns the payloads that
/// it has fetched before a receive has matched them.
class relay
    : public service_actor<start_operation, cancel, offer_arrived, claim_offer, transfer_done,
                           timeout, control_arrived, peer_down, link_freed, group_revoked, drain> {
public:
  using service_actor::service_actor;

  void on(start_operation multicast);
  void on(cancel request);
  void on(offer_arrived order);
  void on(claim_offer claim);
  void on(transfer_done transfer);
  void on(timeout patrol);
  void on(control_arrived message);
  void on(const peer_down& peer);
  void on(link_freed link) { lost_.erase(link.id); }
  void on(const group_revoked& group);
  void on(drain request);

private:
  /// A multicast on its way through this node.
  struct passage {
    protocols::relay_order order;
    protocols::peer_id root;
    std::vector<peer> hops; ///< The parent, and then the children.
    bool has_started = false;
    std::uint32_t age = 0; ///< In patrols.
    bool is_claimed = false;
    operation* receive = nullptr; ///< The application's, until it is finished.
    buffer payload = {};          ///< Only if it has children.
    std::set<transfer*> landing = {};
    std::set<transfer*> leaving = {};
    std::optional<fault> failure = {};
  };

  void start_waiting();
  void start(passage& through);
  void pass_on(passage& through, std::uint32_t index);
  void note_part(const transfer& part);
  void note_segment(transfer& segment);
  void keep_watch();
  void answer_query(peer from, std::uint64_t id, peer root);
  void hear_denial(peer from, std::uint64_t id);
  void give_up(passage& through);
  void query_neighbours(const passage& through);

  void settle(passage& through);
  void deliver(passage& through);
  void report_if_closed();

  std::map<operation*, std::size_t> unsent_;  ///< The parts of each multicast from here.
  std::map<std::uint64_t, passage> passages_; ///< By id.
  std::list<std::uint64_t> waiting_;          ///< For memory.
  std::set<peer> lost_;
  std::uint64_t held_ = 0;
  bool is_patrolling_ = false;
  enum class state : std::uint8_t { open, closing, closed } state_ = state::open;
};

} // namespace troupe::actors
