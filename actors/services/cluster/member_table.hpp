#pragma once

#include <map>
#include <set>

#include "actors/services/cluster/member_list.hpp"
#include "actors/services/remote/actor_message.hpp"
#include "actors/services/remote/exit_watch.hpp"
#include "actors/transport/lane_actor.hpp"
#include "drivers/control/job.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

class name_service;

// clang-format off
struct add_watcher { caf::strong_actor_ptr watcher; };
struct watcher_ended { const caf::actor_control_block* actor; };
// clang-format on

/// Records as the text of a `name_message`.
std::string text_of(const std::vector<drivers::member_record>& records);

/// The name service's view of the cluster, and the users' actors that watch it. A newcomer greets
/// every member that it hears of, so all are linked to all, and each sees a loss on its own link.
class member_table : actor_part {
public:
  using records = std::map<peer, drivers::member_record>;

  member_table(const environment& known, name_service* owner, member_list& published,
               const std::optional<drivers::member_record>& own,
               const std::optional<drivers::member_record>& sponsor);

  const records& members() const noexcept { return members_; }
  /// While this node joins, the members that have yet to answer.
  const records& greeted() const noexcept { return greeted_; }
  std::string name_of(peer id) const;

  void add_client(peer id) { clients_.insert(id); }
  bool is_client(peer id) const noexcept { return clients_.contains(id); }

  /// Answers a peer that asks to join, and adds it unless the answer is a failure.
  name_message welcome(peer from, const std::string& record);

  /// Takes a member's answer to this node's join. Returns the further members to greet.
  std::vector<peer> hear_welcome(peer from, const std::string& listed);

  void lose(peer id, const protocols::loss& why);
  protocols::node_report describe(const protocols::traffic& so_far) const;
  void close();

  void on(const add_watcher& request);
  void on(watcher_ended watcher);

private:
  struct watching {
    caf::strong_actor_ptr actor;
    exit_watch watch;
  };

  void add(const drivers::member_record& member);
  void publish();
  template <class Event>
  void announce(const Event& event, const caf::strong_actor_ptr& watcher);

  name_service* owner_;
  member_list& published_;
  records members_;
  records greeted_;
  std::set<peer> clients_;
  std::map<const caf::actor_control_block*, watching> watchers_;
  bool is_closed_ = false;
};

} // namespace troupe::actors
