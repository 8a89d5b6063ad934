#pragma once

#include <map>
#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <troupe/group.hpp>

#include "actors/transport/service.hpp"

namespace troupe::actors {

struct damage_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override { return "a watch for lost ranks"; }
  operation_traits traits() const noexcept override { return {.takes_something = true}; }

  std::size_t least_lost = 0;
  damage_report* result = nullptr;
};

/// See `group::revoke_with`.
struct tie_groups {
  std::uint64_t parent;
  std::uint64_t child;
  std::weak_ptr<void> lifetime; ///< Of a one-off child group; or else of the node.
};

/// Knows which peers have failed, and which groups are revoked. It answers `group::damage`, and
/// revokes the groups that are tied to a revoked one.
class loss_watch : public service_actor<start_operation, tie_groups, peer_down, link_freed,
                                        group_revoked, cancel, node_closing, report_waits> {
public:
  using service_actor::service_actor;

  void on(start_operation request);
  void on(const tie_groups& tie);
  void on(const peer_down& peer);
  void on(link_freed link) { std::erase(lost_, link.id); }
  void on(const group_revoked& group);
  void on(cancel request);
  void on(node_closing news);
  void on(const report_waits& request);

private:
  void answer_or_keep(damage_operation& op);
  void answer_waiting();
  void revoke_here(std::uint64_t context, peer by);

  std::vector<peer> lost_;                           ///< In the order of their losses.
  absl::flat_hash_map<std::uint64_t, peer> revoked_; ///< Each context, and who has revoked it.
  /// The lifetime of each pair of a parent and a child.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<void>> tied_;
  std::size_t sweep_at_ = 0;
  std::vector<damage_operation*> waiting_;
};

} // namespace troupe::actors
