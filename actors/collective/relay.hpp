#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>

#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// One of the segments in which `whole` travels, or what of it lies within `whole`.
detail::placement segment_of(const detail::placement& whole, const protocols::relay_order& order,
                             std::uint32_t index);

/// Sees a lane's own multicasts leave, and passes others' down their trees. Owns the payloads that
/// it has fetched before a receive has matched them.
class relay : public lane_actor<post_multicast, cancel, order_arrived, claim_relayed, peer_closed,
                                close_relay, part_sent, segment_moved, patrol, relay_queried,
                                relay_denied, group_revoked> {
public:
  using lane_actor::lane_actor;

  void on(post_multicast multicast);
  void on(part_sent part);
  void on(cancel request);
  [[gnu::noinline]] void on(order_arrived order);
  [[gnu::noinline]] void on(claim_relayed claim);
  void on(segment_moved segment);
  void on(const peer_closed& peer);
  void on(patrol request);
  void on(relay_queried query);
  void on(relay_denied denial);
  void on(const group_revoked& group);
  void on(close_relay request);

private:
  /// A multicast on its way through this node.
  struct passage {
    protocols::relay_order order;
    protocols::peer_id root;
    std::shared_ptr<const detail::group_state> hops; ///< The parent, and then the children.
    bool has_started = false;
    std::uint32_t age = 0; ///< In patrols.
    bool is_claimed = false;
    operation* receive = nullptr; ///< The application's, until it is finished.
    buffer payload = {};          ///< Only if it has children.
    std::set<operation*> landing = {};
    std::set<operation*> leaving = {};
    std::optional<fault> failure = {};
  };

  void start_waiting();
  void start(passage& through);
  void pass_on(passage& through, std::uint32_t index);
  void post(passage& through, operation& transfer);
  void give_up(passage& through);
  void query_neighbours(const passage& through);
  void say(peer to, protocols::item_kind what, std::uint64_t id, peer root);
  void settle(passage& through);
  void deliver(passage& through);
  void report_if_closed();

  std::map<operation*, std::size_t> unsent_;  ///< The parts of each multicast from here.
  std::map<std::uint64_t, passage> passages_; ///< By id.
  std::list<std::uint64_t> waiting_;          ///< For memory.
  std::uint64_t held_ = 0;
  enum class state : std::uint8_t { open, closing, closed } state_ = state::open;
};

} // namespace troupe::actors
