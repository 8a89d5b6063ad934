#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "actors/services/cluster/call.hpp"
#include "actors/services/cluster/member_list.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "actors/services/remote/exit_watch.hpp"
#include "drivers/control/job.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

// clang-format off

struct server_found { std::shared_ptr<const call> asked; std::optional<protocols::peer_id> id;
                      std::string failure; };
struct withdraw_name { std::string name; std::optional<caf::actor_id> of; };
struct add_watcher { caf::strong_actor_ptr watcher; };
struct watcher_ended { const caf::actor_control_block* actor; };
// clang-format on

/// A record as the text of a message of the name service.
std::string text_of(const drivers::member_record& record);

/// Keeps this node's published names and its list of members, and asks other name services for
/// theirs.
///
/// Nothing is replicated: a name lives on the node that has published it, and goes with it.
class name_service
    : public service_actor<start_operation, cancel, name_message_arrived, messages_ended, drain,
                           server_found, withdraw_name, add_watcher, watcher_ended, report_waits> {
public:
  /// With a record of its `own`, the node is a member of a cluster.
  name_service(caf::actor_config& config, const service_context& transport, actor_broker* broker,
               member_list* members, std::optional<drivers::member_record> own,
               std::optional<drivers::member_record> sponsor);

  // In name_service.cpp.
  [[gnu::noinline]] void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);
  [[gnu::noinline]] void on(name_message_arrived arrived);
  [[gnu::noinline]] void on(const messages_ended& peer);
  [[gnu::noinline]] void on(drain request);
  [[gnu::noinline]] void on(const server_found& found);

  // In name_service_names.cpp.
  [[gnu::noinline]] void on(const withdraw_name& request);

  // In name_service_members.cpp.
  [[gnu::noinline]] void on(const add_watcher& request);
  [[gnu::noinline]] void on(watcher_ended watcher);

  void on(const report_waits& request);

private:
  using peer_id = protocols::peer_id;

  /// Who waits for an answer: a peer, by the number of its call.
  using asker = std::pair<peer_id, std::uint64_t>;

  /// A call that waits for other name services. It is this node's, or made for a client.
  struct pending_call {
    std::shared_ptr<const call> asked;
    operation* op = nullptr;
    asker client = {};
    std::set<peer_id> sent_to = {};
    std::set<peer_id> awaited = {};
    std::set<std::string> other_names = {};
    std::vector<protocols::node_report> reports = {};
    std::optional<name_message> so_far = {};
  };

  using call_entry = std::pair<const std::uint64_t, pending_call>;

  struct kept_actor {
    caf::strong_actor_ptr actor;
    std::set<std::string> interface;
    exit_watch watch;
  };

  std::string name_of(peer_id id) const;

  // In name_service.cpp.
  void begin(pending_call work);
  void ask(call_entry& work, peer_id whom);
  void reply(const asker& to, name_message answer);
  void serve(const asker& from, name_message question, const protocols::traffic& so_far);
  void on_answer(call_entry& work, peer_id from, name_message answer);
  void report_so_far(const pending_call& work);
  void on_all_answered(call_entry& work);
  void conclude(call_entry& work, peer_id from, name_message answer);
  void refuse(call_entry& work, errc code, std::string why);
  template <class Visit>
  void for_each_call(Visit visit);

  // In name_service_names.cpp.
  name_message judge_claim(const asker& from, const std::string& name) const;
  void give_way_to(const asker& from, const std::string& name);
  void publish(const name_message& claim);
  void seek(const asker& from, const std::string& name);
  static name_message found(const kept_actor& published);
  std::optional<std::string> mismatch(const call& asked, const name_message& answer) const;
  name_message spawn_for(const name_message& question);
  void dismiss_published();

  // In name_service_members.cpp.
  void welcome(const asker& from, const name_message& question);
  void learn_of_members(call_entry& join, peer_id from, const std::string& records);
  void add_member(const drivers::member_record& member);
  void lose_member(peer_id id, const protocols::loss& why);
  void post_members();
  template <class Event>
  void announce(const Event& event, const caf::strong_actor_ptr& watcher);
  name_message describe(const protocols::traffic& so_far) const;

  actor_broker* broker_;
  member_list& published_members_;
  std::map<std::uint64_t, pending_call> calls_; ///< By the number of the call.
  std::uint64_t last_number_ = 0;

  std::map<std::string, kept_actor> names_;
  std::map<asker, std::string> seekers_; ///< Of names that are not here yet.

  std::map<peer_id, drivers::member_record> members_;
  std::map<peer_id, drivers::member_record> greeted_; ///< While joining, those yet to answer.
  std::set<peer_id> clients_;
  std::map<const caf::actor_control_block*, kept_actor> watchers_;
  bool keeps_system_alive_;
  bool closed_ = false;
};

/// Visits each call, which may conclude it.
template <class Visit>
void name_service::for_each_call(Visit visit) {
  for (auto next = calls_.begin(); next != calls_.end();)
    visit(*next++);
}

} // namespace troupe::actors
