#pragma once

#include "actors/services/cluster/cluster_actor.hpp"

namespace troupe::actors {

/// Tells the other members which topics have subscribers here, and learns the same of them. It is
/// part of the placement actor.
class topic_exchange {
public:
  topic_exchange(cluster_actor& self, topic_table& topics) noexcept
      : self_{self}, topics_{topics} {}

  void follow(const membership_state::snapshot& now);

  /// Calls `then` once the members know this member's inlet of `topic`.
  void announce(const std::string& topic, std::function<void()> then);

  /// Calls `then` once this member knows the others' inlets. Only a publisher needs them.
  void when_informed(std::function<void()> then);

  /// Sends a member that publishes all of this member's inlets.
  void inform(peer member, const caf::actor& placement);

private:
  using question =
      std::function<void(const caf::actor& placement, const std::function<void()>& done,
                         const cluster_actor::on_failure& failed)>;

  void ask_all(const std::set<peer>& members, const question& ask, std::function<void()> then);
  void ask_for_inlets(const std::set<peer>& members, std::function<void()> then);
  void tell_inlet(const std::set<peer>& members, const std::string& topic,
                  std::function<void()> then);

  cluster_actor& self_;
  topic_table& topics_;
  peer own_{};
  std::set<peer> members_;   ///< The others in the view.
  std::set<peer> newcomers_; ///< Those that have asked before this member's view had them.
  bool publishes_ = false;
  bool is_informed_ = false;
  std::vector<std::function<void()>> waiting_;
};

} // namespace troupe::actors
