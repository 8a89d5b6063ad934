#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "actors/services/agreement/revoker.hpp"
#include "actors/services/collective/messages.hpp"
#include "protocols/agreement.hpp"
#include "protocols/agreement_table.hpp"

namespace troupe::actors {

struct agreement_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override { return flags ? "agree" : "shrink"; }
  operation_traits traits() const noexcept override { return {}; }

  std::optional<std::uint64_t> flags; ///< Nothing for a shrink.
  /// Makes the caller's result from the decision.
  std::function<void(const protocols::agreement::message& decision)> conclude;
};

/// Runs a group's `shrink` and its calls of `agree`. It holds their callers, and carries out the
/// actions of an `agreement_table`.
class agreement_service : public service_actor<start_operation, calls_spared, group_retired,
                                               control_arrived, peer_closing, peer_down, link_freed,
                                               cancel, node_closing, report_waits> {
public:
  agreement_service(caf::actor_config& config, const service_context& transport,
                    collective_scheduler* scheduler, revoker* spreader)
      : service_actor{config, transport},
        scheduler_{scheduler}, revoker_{spreader}, table_{transport.known.self} {}

  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.max_control_bytes = max_member_list_bytes};
  }

  void on(start_operation request);
  void on(const calls_spared& calls);
  void on(group_retired group);
  void on(control_arrived message);
  void on(peer_closing peer);
  void on(const peer_down& peer);
  void on(link_freed link) { table_.forget(link.id); }
  void on(cancel request);
  void on(node_closing news);
  void on(const report_waits& request);

private:
  void perform_actions();
  void hand_over(protocols::agreement_key which, const protocols::agreement::message& decision);

  collective_scheduler* scheduler_;
  revoker* revoker_;
  protocols::agreement_table table_;
  /// The calls that wait for each instance's decision.
  std::map<protocols::agreement_key, std::vector<agreement_operation*>> callers_;
};

} // namespace troupe::actors
