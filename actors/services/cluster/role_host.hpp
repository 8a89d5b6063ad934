#pragma once

#include <variant>

#include "actors/services/cluster/instance.hpp"
#include "protocols/cluster/placement.hpp"
#include "protocols/cluster/restart_limit.hpp"

namespace troupe::actors {

/// Starts, restarts and stops one member's actors of one role. It is part of the placement actor.
class role_host {
public:
  using clock = std::chrono::steady_clock;

  /// The actor cannot start yet.
  struct not_yet {};

  /// `supervisor` is sent (delete_atom, instance, reason) as each actor ends.
  role_host(std::shared_ptr<const instance_home> home, std::shared_ptr<const role_terms> terms,
            caf::weak_actor_ptr supervisor);

  const role_terms& terms() const noexcept { return *terms_; }
  clusters::handover& shards() noexcept { return *shards_; }

  /// Stops the actors that may no longer run here.
  void follow(const membership_state::snapshot& now, bool is_hosting);

  /// Returns true once in each view, when the actors that move to other members have stopped.
  bool take_release() noexcept;
  void repeat_release() noexcept { owes_release_ = view_ != 0; }

  /// Starts the actor unless it is running.
  std::variant<caf::strong_actor_ptr, protocols::fault, not_yet> find(const std::string& key);

  void note_end(instance& ended, const caf::error& reason);

  /// Starts what is due, and kills what is late to stop. Returns when it must be called again.
  clock::time_point advance();

  void kill_all();

private:
  bool may_run(const std::string& key) const noexcept;
  std::variant<caf::strong_actor_ptr, protocols::fault, not_yet> start(const std::string& key);
  void note_failure(const std::string& key, const std::string& why);
  clock::time_point stop_some(clock::time_point now);

  std::shared_ptr<const instance_home> home_;
  std::shared_ptr<const role_terms> terms_;
  caf::weak_actor_ptr supervisor_;
  std::optional<clusters::handover> shards_;
  peer self_{};
  std::uint64_t view_ = 0;
  bool is_active_ = false; ///< The member serves, and is not leaving.
  bool owes_release_ = false;
  bool has_finished_ = false; ///< Of a singleton: it has ended, and is not to be restarted.
  absl::flat_hash_map<std::string_view, caf::strong_actor_ptr> instances_; ///< They own the keys.
  std::size_t stopping_ = 0;
  std::deque<caf::strong_actor_ptr> to_stop_; ///< Stopping instances that have yet to be told.
  bool is_killing_ = false;
  clock::time_point next_batch_at_;
  clock::time_point kill_at_ = clock::time_point::max();
  std::set<std::string> to_restart_;
  clusters::restart_limit limit_;
};

} // namespace troupe::actors
