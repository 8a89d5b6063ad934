#pragma once

#include "actors/services/cluster/cluster_actor.hpp"

namespace troupe::actors {

/// Finds the actors that a directory's handles follow, and makes its subscriptions known. A
/// client's locator also keeps the client connected.
class locator final : public cluster_actor {
public:
  using cluster_actor::cluster_actor;

  const char* name() const override { return "troupe.locator"; }
  caf::behavior make_behavior() override;
  void on_exit() override;

private:
  struct search {
    caf::strong_actor_ptr handle;
    clock::time_point began = clock::now();
    std::uint64_t attempt = 0;
    bool is_asking = false;
    protocols::fault last = {errc::timed_out, "its member has not answered"};
  };

  void leave_server();
  void follow_view();
  void advance_all();
  void advance(follower* wanted);
  void ask(follower& wanted, peer member, const caf::actor& placement, std::uint64_t attempt);
  void conclude(follower* wanted, const caf::actor& found, peer owner, std::uint64_t attempt);
  void note_failure(follower* wanted, const protocols::fault& why, std::uint64_t attempt);
  void end_search(follower* wanted, bool is_over);
  search* find(follower* wanted, std::uint64_t attempt);
  void with_server(std::function<void(peer, const caf::actor&)> then, on_failure otherwise);
  void connect();
  void subscribe(const std::string& topic, const caf::strong_actor_ptr& to_tell);

  membership_state::snapshot now_;
  peer self_{}; ///< The identity under which the handles have found their actors.
  std::map<follower*, search> searches_;
  std::uint64_t attempts_ = 0;
  bool has_retry_timer_ = false;
  std::uint64_t failed_connects_ = 0; ///< In a row.
  std::optional<peer> server_;
  caf::actor server_placement_;
  std::vector<std::pair<std::function<void(peer, const caf::actor&)>, on_failure>> connecting_;
};

} // namespace troupe::actors
