#pragma once

#include <map>
#include <vector>

#include "actors/lane_actor.hpp"
#include "protocols/agreement.hpp"

namespace troupe::actors {

// clang-format off
struct begin_agreement { operation* op; std::set<int> lost; };
struct group_retired { std::uint64_t group; protocols::gaps failed; };
struct shrink_heard { peer from; protocols::shrink_note said; };
struct peer_closing { peer id; }; ///< It waits only for its last messages to be received.
// clang-format on

/// Runs a group's `shrink` and its calls of `agree`. It keeps the last verdict of each kind, for
/// those who ask after its own caller has gone on.
class arbiter : public lane_actor<begin_agreement, group_retired, shrink_heard, peer_closing,
                                  peer_closed, cancel, close_arbiter, survey> {
public:
  /// How many agreements a peer may have begun before this node does.
  static constexpr std::size_t max_early = 4096;

  using lane_actor::lane_actor;

  void on(begin_agreement request);
  void on(group_retired group);
  void on(shrink_heard heard);
  void on(peer_closing peer);
  void on(const peer_closed& peer);
  void on(cancel request);
  void on(close_arbiter request);
  void on(const survey& request);

private:
  using word = protocols::agreement::word;

  /// A group's context, and `shrink_note::instance`.
  using key = std::pair<std::uint64_t, std::uint64_t>;

  struct sitting {
    protocols::membership members;
    word own; ///< Until it starts.
    /// A shrink starts once the group's collectives have ended, and an `agree` after the last.
    std::optional<protocols::agreement> talk = {};
    std::vector<operation*> callers = {};
    bool precedes_shrink = false; ///< Of an `agree`: a shrink may be waiting for its callers.
  };

  std::map<key, sitting>::iterator latest_of(std::uint64_t group);
  void enter_agree(std::uint64_t group, sitting made);
  void stand_in(std::uint64_t group);
  void leave_out(peer id, bool is_closing);
  void start(key which, sitting& held);
  static void pass(sitting& held, peer from, word said);
  void advance(key which, sitting& held);
  void hand_over(const word& verdict, operation& op);
  void send(key which, const sitting& held, peer to, const word& said);
  void post(peer to, const protocols::shrink_note& note);

  std::map<key, sitting> sittings_;
  std::map<peer, word> partial_;
  std::map<peer, std::multimap<key, word>> early_;
  std::set<key> owed_; ///< Of the early ones, those that precede their callers' shrink.
  std::set<peer> closing_;
  bool is_closed_ = false;
};

} // namespace troupe::actors
