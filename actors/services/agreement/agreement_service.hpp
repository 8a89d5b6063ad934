#pragma once

#include <map>
#include <vector>

#include "actors/services/agreement/revoker.hpp"
#include "actors/services/collective/messages.hpp"
#include "protocols/agreement.hpp"

namespace troupe::actors {

struct agreement_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override { return flags ? "agree" : "shrink"; }
  operation_traits traits() const noexcept override { return {}; }

  std::optional<std::uint64_t> flags; ///< Nothing for a shrink.
  std::function<void(const protocols::agreement::word& decision)> conclude; ///< Makes the result.
};

/// Runs a group's `shrink` and its calls of `agree`. It keeps the last decision of each kind, for
/// those who ask after its own caller has gone on.
class agreement_service : public service_actor<start_operation, calls_spared, group_retired,
                                               control_arrived, peer_closing, peer_down, link_freed,
                                               cancel, node_closing, report_waits> {
public:
  /// How many agreements a peer may have begun before this node does.
  static constexpr std::size_t max_early = 4096;

  agreement_service(caf::actor_config& config, const service_context& transport,
                    collective_scheduler* scheduler, revoker* spreader)
      : service_actor{config, transport}, scheduler_{scheduler}, revoker_{spreader} {}

  /// A message may list every member of the largest job.
  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.max_control_bytes = 32 << 20};
  }

  void on(start_operation request);
  void on(const calls_spared& calls);
  void on(group_retired group);
  void on(control_arrived message);
  void on(peer_closing peer);
  void on(const peer_down& peer);
  void on(link_freed link) { lost_.erase(link.id); }
  void on(cancel request);
  void on(node_closing news);
  void on(const report_waits& request);

private:
  using word = protocols::agreement::word;

  /// A group's context, and 0 for its shrink. Its calls of `agree` count from 1.
  using key = std::pair<std::uint64_t, std::uint64_t>;

  struct agreement_instance {
    protocols::membership members;
    word own; ///< Until it starts.
    /// A shrink starts once the group's collectives have ended, and an `agree` after the last.
    std::optional<protocols::agreement> talk = {};
    std::vector<agreement_operation*> callers = {};
    bool precedes_shrink = false; ///< Of an `agree`: a shrink may be waiting for its callers.
  };

  std::map<key, agreement_instance>::iterator latest_of(std::uint64_t group);
  void enter_agree(std::uint64_t group, agreement_instance made);
  void stand_in(std::uint64_t group);
  void leave_out(peer id, bool is_closing);
  void start(key which, agreement_instance& held);
  static void pass(agreement_instance& held, peer from, word said);
  void advance(key which, agreement_instance& held);
  void hand_over(const word& decision, agreement_operation& op);

  void hear(peer from, key which, word said, bool precedes_shrink);

  collective_scheduler* scheduler_;
  revoker* revoker_;
  std::map<key, agreement_instance> instances_;
  std::set<peer> lost_;
  std::map<peer, std::multimap<key, word>> early_;
  std::set<key> owed_; ///< Of the early ones, those that precede their callers' shrink.
  std::set<peer> closing_;
  bool is_closed_ = false;
};

} // namespace troupe::actors
