#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/collective/messages.hpp"
#include "actors/lane_actor.hpp"
#include "collectives/ledger.hpp"
#include "collectives/signature.hpp"

namespace troupe::actors {

/// A group's collectives on one lane. The conductor owns it; to others it is only a name.
struct assembly {
  std::uint64_t next = 0;
  bool is_ready = false; ///< It has met, and no load is under way.
  driver_seat seat;
  protocols::queue driven;
  protocols::queue held;
  bool has_convened = false;
  bool has_loaded = false;
  shared_geography places;
  std::optional<fault> broken; ///< Why its first meeting has failed.
  operation* load = nullptr;
  std::optional<std::weak_ptr<void>> lifetime;
  std::vector<std::uint64_t> tagged_streams;
  protocols::gaps failed;        ///< Of the calls without a tag.
  std::optional<int> retired_by; ///< This rank, once it has called `shrink`.
  std::optional<protocols::revocation> revoked;
};

/// An operation that sends `word`. Nobody hears of its failure.
operation& make_word(const std::shared_ptr<const detail::group_state>& group, int rank,
                     const protocols::call_id& id, const protocols::call_word& word,
                     std::string_view cause = {});

/// Numbers each group's collectives, and gives them to its driver or to a schedule actor. Compares
/// them with the other ranks', and sees that a failure reaches all.
class conductor : public lane_actor<post_collective, call_ended, call_declined, availability,
                                    convened, close_conductor, word_arrived, call_failed, cancel,
                                    patrol, call_stalled, partner_forsaken, question_failed,
                                    peer_closed, retire_group, group_revoked, survey> {
public:
  conductor(caf::actor_config& config, const directory& known,
            collectives::forced_algorithms forced)
      : lane_actor{config, known}, forced_{forced} {}

  // In conductor.cpp.
  void on(post_collective collective);
  void on(call_ended call);
  [[gnu::noinline]] void on(call_declined call);
  void on(availability answer);
  void on(convened meeting);
  void on(close_conductor request);

  // In conductor_faults.cpp.
  [[gnu::noinline]] void on(word_arrived word);
  [[gnu::noinline]] void on(const call_failed& call);
  void on(cancel request);
  [[gnu::noinline]] void on(patrol request);
  void on(call_stalled call);
  void on(partner_forsaken partner);
  void on(question_failed question);
  void on(const peer_closed& peer);

  // In conductor_recovery.cpp.
  void on(const retire_group& request);
  void on(const group_revoked& group);
  void on(const survey& request);

private:
  using call_id = protocols::call_id;
  using shared_failure = collectives::shared_failure;

  struct idle_schedule {
    schedule_actor* actor;
    std::uint64_t context;
    protocols::signature sign;
  };

  /// A question to all ranks, for a report.
  struct roll_call {
    std::shared_ptr<stall_report> report;
    call_id id;
    std::shared_ptr<const detail::group_state> group;
    std::string call;
    std::set<int> silent = {};
    std::set<int> absent = {};
    std::uint32_t age = 0; ///< In patrols.
  };

  // In conductor.cpp.
  [[gnu::noinline]] assembly& find_assembly(const detail::group_state& group);
  void drop_unused_assemblies();
  [[gnu::noinline]] void admit(operation& op);
  void take_turn(collective_call& call);
  void route_call(operation& op);
  void drive(operation& op);
  void schedule(operation& op);
  void ask(operation& op);
  void load_if_drained(assembly& group);
  void release_held(assembly& group);
  [[gnu::noinline]] void end_slowly(operation& op);
  void end(operation& op);
  void trace(const operation& op);
  void keep_watch();
  [[gnu::noinline]] void start_patrols();

  // In conductor_faults.cpp.
  bool is_doomed(operation& op);
  operation* find_unfinished(const call_id& id);
  std::vector<operation*> all_unfinished();
  void condemn_all(absl::FunctionRef<std::optional<fault>(operation&)> reason_for);
  bool has_started(const call_id& id) const;
  shared_failure hear_of_unfinished(operation& op, const protocols::call_word& word,
                                    const collectives::ledger::record& heard,
                                    protocols::peer_id from);
  shared_failure hear_of_finished(const word_arrived& word,
                                  const collectives::ledger::record& heard);
  void report_late(const call_id& id, const collectives::call_failure& why);
  void condemn(operation& op, const fault& why, bool spreads = true);
  void condemn(operation& op, const shared_failure& why, bool spreads = true);
  void spread(const operation& op, const shared_failure& why);
  void answer(const route& to, const call_id& id, const protocols::signature& sign,
              const shared_failure& why);
  void note_failure(operation& op, const collectives::call_failure& why);

  // In conductor_recovery.cpp.
  static std::optional<fault> revocation_of(const operation& op);
  void report_retired();
  shared_failure retirement_of(std::uint64_t stream) const;
  void hear_roll_call(const word_arrived& word, const protocols::call_word& said);
  void end_roll_calls(std::uint32_t patrols);

  /// Sends `message` to whoever runs `op`.
  template <class Message>
  void tell_runner(const operation& op, Message message);

  collectives::forced_algorithms forced_;
  /// Whether the next call can skip `admit`: nothing is forced, and no trouble is known.
  bool is_plain_ = false;
  bool is_patrolling_ = false;
  bool is_closing_ = false;
  std::size_t unfinished_ = 0;
  std::size_t driven_ = 0;
  std::uint64_t recent_context_ = 1;
  assembly* recent_ = nullptr;
  absl::node_hash_map<std::uint64_t, assembly> assemblies_; ///< By the stream without a tag.
  std::size_t sweep_at_ = 16;
  std::deque<std::uint64_t> dropped_; ///< The streams of the groups that have been freed last.
  absl::flat_hash_map<std::uint64_t, std::uint64_t> next_tagged_; ///< By stream.
  absl::flat_hash_map<call_id, operation*> undriven_;
  std::set<operation*> questions_;
  std::vector<idle_schedule> idle_schedules_; ///< The longest idle first.
  std::set<std::string> traced_;

  collectives::ledger ledger_;
  absl::flat_hash_map<operation*, shared_failure> failing_;
  absl::flat_hash_map<std::uint64_t, shared_failure> for_next_call_; ///< By stream.
  std::vector<std::pair<protocols::peer_id, shared_loss>> crashed_;
  std::vector<std::pair<protocols::peer_id, shared_loss>> vanished_; ///< Of the job's ranks.
  bool has_warned_ = false;
  bool has_retired_ = false;
  std::vector<std::shared_ptr<const detail::group_state>>
      retiring_; ///< Their calls have yet to end.
  std::list<roll_call> roll_calls_;
};

} // namespace troupe::actors
