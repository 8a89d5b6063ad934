#pragma once

#include "actors/services/cluster/client_table.hpp"
#include "actors/services/cluster/role_host.hpp"
#include "actors/services/cluster/topic_exchange.hpp"

namespace troupe::actors {

/// Runs a member's share of the singletons and entities, and tells locators where they are.
class placement_actor final : public cluster_actor {
public:
  placement_actor(caf::actor_config& config, const std::shared_ptr<detail::directory>& owner)
      : cluster_actor{config, owner},
        directory_{owner}, topics_{*this, owner->topics()}, clients_{*this, *owner} {}

  const char* name() const override { return "troupe.placement"; }
  caf::behavior make_behavior() override;
  void on_exit() override;

private:
  struct question {
    std::uint64_t view; ///< The asker's, or 0 for a client.
    followed what;
    caf::response_promise answer;
  };

  void update();
  void flush();
  void end_flush();
  void advance();
  void schedule_advance(clock::time_point when);
  void release(const std::string& role, role_host& host);
  bool answer(question& asked);
  void subscribe(const std::string& topic, const caf::strong_actor_ptr& inlet);

  std::shared_ptr<detail::directory> directory_;
  membership_state::snapshot now_;
  std::map<std::string, role_host> hosts_;
  std::vector<question> questions_; ///< Those that must wait.
  clock::time_point advances_at_ = clock::time_point::max();
  bool owes_flush_ = false;
  bool is_flushing_ = false;
  topic_exchange topics_;
  client_table clients_;
};

} // namespace troupe::actors
