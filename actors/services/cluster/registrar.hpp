#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "actors/services/cluster/call.hpp"
#include "actors/services/cluster/member_list.hpp"
#include "actors/services/remote/exit_watch.hpp"
#include "actors/services/remote/postmaster.hpp"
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

/// A record as the text of a note.
std::string text_of(const drivers::member_record& record);

/// Keeps this node's published names and its list of members, and asks other registrars for theirs.
///
/// Nothing is replicated: a name lives on the node that has published it, and goes with it.
class registrar
    : public service_actor<start_operation, cancel, note_arrived, letters_ended, drain,
                           server_found, withdraw_name, add_watcher, watcher_ended, report_waits> {
public:
  /// With a record of its `own`, the node is a member of a cluster.
  registrar(caf::actor_config& config, const service_context& transport, postmaster* broker,
            member_list* members, std::optional<drivers::member_record> own,
            std::optional<drivers::member_record> sponsor);

  // In registrar.cpp.
  [[gnu::noinline]] void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);
  [[gnu::noinline]] void on(note_arrived arrived);
  [[gnu::noinline]] void on(const letters_ended& peer);
  [[gnu::noinline]] void on(drain request);
  [[gnu::noinline]] void on(const server_found& found);

  // In registrar_names.cpp.
  [[gnu::noinline]] void on(const withdraw_name& request);

  // In registrar_members.cpp.
  [[gnu::noinline]] void on(const add_watcher& request);
  [[gnu::noinline]] void on(watcher_ended watcher);

  void on(const report_waits& request);

private:
  using peer_id = protocols::peer_id;

  /// Who waits for an answer: a peer, by the number of its call.
  using asker = std::pair<peer_id, std::uint64_t>;

  /// A call that waits for other registrars. It is this node's, or made for a client.
  struct errand {
    std::shared_ptr<const call> asked;
    operation* op = nullptr;
    asker client = {};
    std::set<peer_id> sent_to = {};
    std::set<peer_id> awaited = {};
    std::set<std::string> other_names = {};
    std::vector<protocols::node_report> reports = {};
    std::optional<note> so_far = {};
  };

  using errand_entry = std::pair<const std::uint64_t, errand>;

  struct kept_actor {
    caf::strong_actor_ptr actor;
    std::set<std::string> interface;
    exit_watch watch;
  };

  std::string name_of(peer_id id) const;

  // In registrar.cpp.
  void begin(errand work);
  void ask(errand_entry& work, peer_id whom);
  void reply(const asker& to, note answer);
  void serve(const asker& from, note question, const protocols::traffic& so_far);
  void on_answer(errand_entry& work, peer_id from, note answer);
  void report_so_far(const errand& work);
  void on_all_answered(errand_entry& work);
  void conclude(errand_entry& work, peer_id from, note answer);
  void refuse(errand_entry& work, errc code, std::string why);
  template <class Visit>
  void for_each_errand(Visit visit);

  // In registrar_names.cpp.
  note judge_claim(const asker& from, const std::string& name) const;
  void give_way_to(const asker& from, const std::string& name);
  void publish(const note& claim);
  void seek(const asker& from, const std::string& name);
  static note found(const kept_actor& published);
  std::optional<std::string> mismatch(const call& asked, const note& answer) const;
  note spawn_for(const note& question);
  void dismiss_published();

  // In registrar_members.cpp.
  void welcome(const asker& from, const note& question);
  void learn_of_members(errand_entry& join, peer_id from, const std::string& records);
  void add_member(const drivers::member_record& member);
  void lose_member(peer_id id, const protocols::loss& why);
  void post_members();
  template <class Event>
  void announce(const Event& event, const caf::strong_actor_ptr& watcher);
  note describe(const protocols::traffic& so_far) const;

  postmaster* postmaster_;
  member_list& published_members_;
  std::map<std::uint64_t, errand> errands_; ///< By the number of the call.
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

/// Visits each errand, which may conclude it.
template <class Visit>
void registrar::for_each_errand(Visit visit) {
  for (auto next = errands_.begin(); next != errands_.end();)
    visit(*next++);
}

} // namespace troupe::actors
