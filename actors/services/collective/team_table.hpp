#pragma once

#include <deque>
#include <set>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/collective/messages.hpp"

namespace troupe::actors {

/// A group's collectives on one lane. Only the scheduler reads it; other actors pass its address.
struct team_state {
  std::uint64_t next = 0;
  bool is_ready = false;           ///< Its bootstrap has ended, and no load is under way.
  std::size_t crashes_outside = 0; ///< Crashes that have been found not to be of its members.
  driver_session driver;
  protocols::queue driven;
  protocols::queue held;
  bool has_begun_setup = false;
  bool has_loaded = false;
  shared_rank_layout places;
  std::optional<fault> broken; ///< Why its first bootstrap has failed.
  collective_operation* load = nullptr;
  std::optional<std::weak_ptr<void>> lifetime;
  std::vector<std::uint64_t> tagged_streams;
  protocols::gaps failed;        ///< Of the calls without a tag.
  std::optional<int> retired_by; ///< This rank, once it has called `shrink`.
  std::optional<protocols::revocation> revoked;
};

/// The collective scheduler's groups, the numbering of their calls, and the calls that are
/// unfinished. A call that a driver has is only in its group's queue, which costs no look-up.
class team_table : actor_part {
public:
  team_table(const environment& known, team_setup* setup) : actor_part{known}, setup_{setup} {}

  team_state& of(const detail::group_state& group) {
    return group.context == recent_context_ ? *recent_ : find_or_add(group);
  }

  /// As `of`, but null for a group that has made no call.
  team_state* recall(const detail::group_state& group) {
    return group.context == recent_context_ ? recent_ : find(untagged_stream_of(group.context));
  }

  /// By the stream of its calls without a tag. Null if this rank has made none.
  team_state* find(std::uint64_t stream);

  /// Returns the group, which may be one that this rank has yet to use.
  team_state& revoke(const group_revoked& group);

  /// Gives a call its place in its stream.
  void number(collective_call& call);
  bool has_started(const protocols::call_id& id) const;

  void add_undriven(collective_operation& op);
  void remove_undriven(collective_operation& op);

  void add_driven(collective_operation& op) noexcept {
    op.call.group->driven.push_back(op);
    ++driven_;
  }

  void remove_driven(collective_operation& op) noexcept {
    op.call.group->driven.erase(op);
    --driven_;
  }

  collective_operation* find_unfinished(const protocols::call_id& id);

  /// In the order of their streams and numbers.
  std::vector<collective_operation*> all_unfinished();

  /// Called with the stream of each group that is freed.
  std::function<void(std::uint64_t)> on_dropped;

private:
  [[gnu::noinline]] team_state& find_or_add(const detail::group_state& group);
  void drop_unused();

  std::uint64_t recent_context_ = 1;
  team_state* recent_ = nullptr;
  std::size_t driven_ = 0;
  team_setup* setup_;
  absl::node_hash_map<std::uint64_t, team_state> teams_; ///< By the stream without a tag.
  std::size_t sweep_at_ = 16;
  std::deque<std::uint64_t> dropped_; ///< The streams of the groups that have been freed last.
  absl::flat_hash_map<std::uint64_t, std::uint64_t> next_tagged_; ///< By stream.
  absl::flat_hash_map<protocols::call_id, collective_operation*> undriven_;
  std::set<collective_operation*> questions_; ///< They have no number.
};

} // namespace troupe::actors
