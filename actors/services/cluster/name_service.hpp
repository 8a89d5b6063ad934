#pragma once

#include <set>
#include <string>
#include <vector>

#include "actors/services/cluster/call.hpp"
#include "actors/services/cluster/member_table.hpp"
#include "actors/services/cluster/name_table.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "protocols/pending_calls.hpp"

namespace troupe::actors {

/// The search for a server that `asked` is to connect to has ended.
struct server_found {
  std::shared_ptr<const call> asked;
  std::optional<peer> id;
  std::string failure;
};

/// The member has stopped serving.
struct lease_ended {};

/// Runs the calls about names and members: whom to ask, and when it has heard enough. It answers
/// other nodes' calls from its tables. Nothing is replicated: a name lives on the node that has
/// published it, and goes with it. A claim needs the consent of every member of the view, so a
/// name is free only once its member has been removed, and so has stopped serving.
class name_service : public service_actor<start_operation, cancel, name_message_arrived,
                                          messages_ended, drain, server_found, withdraw_name,
                                          view_installed, lease_ended, timeout, report_waits> {
public:
  name_service(caf::actor_config& config, const service_context& transport, actor_broker* broker,
               membership_state* membership);

  void on(start_operation request);
  void on(cancel request);
  void on(name_message_arrived arrived);
  void on(const messages_ended& lost);
  void on(drain request);
  void on(const server_found& found);
  void on(const withdraw_name& request);
  void on(const view_installed& news);
  void on(lease_ended news);
  void on(timeout timer);
  void on(const report_waits& request);

private:
  /// A call that waits for other name services. It is this node's, or made for a client.
  struct pending_call {
    std::shared_ptr<const call> asked;
    operation* op = nullptr;
    asker client = {};
    std::uint64_t number = 0;
    std::set<peer> sent_to = {};
    std::set<peer> awaited = {};
    std::set<std::string> other_names = {};
    std::vector<protocols::node_report> reports = {};
    std::set<std::string> lost = {}; ///< Members that were removed before they had reported.
    std::optional<name_message> so_far = {};
  };

  void begin(pending_call made);
  void ask(pending_call& work, peer whom);
  void ask_newcomer(peer id);
  void stop_asking(peer id, const fault& why);
  name_message declare_dead(const name_message& question) const;
  void reply(const asker& to, name_message answer);
  void serve(const asker& from, name_message question, const protocols::traffic& so_far);
  void on_answer(pending_call& work, peer from, name_message answer);
  void report_so_far(const pending_call& work);
  void on_all_answered(pending_call& work);
  void conclude(const pending_call& work, peer from, name_message answer);
  void refuse(const pending_call& work, errc code, std::string why);
  name_message judge_claim(const asker& from, const std::string& name, bool is_heard);
  void publish(const name_message& claim);
  void report_if_dismissed();

  /// Visits each call, which `visit` may conclude.
  void for_each_call(auto visit) {
    calls_.for_each([&](std::uint64_t /*number*/, pending_call& work) { visit(work); });
  }

  actor_broker* broker_;
  membership_state& membership_;
  member_table members_{known_, membership_};
  std::map<asker, std::string> early_claims_; ///< From members not yet in this node's view.
  name_table names_{known_, this};
  protocols::pending_calls<pending_call> calls_;
  bool keeps_system_alive_;
  bool closed_ = false;
};

} // namespace troupe::actors
