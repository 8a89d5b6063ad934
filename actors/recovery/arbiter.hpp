#pragma once

#include <map>
#include <vector>

#include "actors/lane_actor.hpp"
#include "protocols/agreement.hpp"

namespace troupe::actors {

// clang-format off
struct begin_shrink { operation* op; std::set<int> lost; };
struct group_retired { std::uint64_t group; protocols::gaps failed; };
struct shrink_heard { peer from; protocols::shrink_note said; };
// clang-format on

/// Agrees with the other survivors of a group on who they are. It keeps each verdict, for those who
/// ask after its own caller has gone on.
class arbiter : public lane_actor<begin_shrink, group_retired, shrink_heard, peer_closed, cancel,
                                  close_arbiter, survey> {
public:
  /// How many groups a peer may be shrinking before this node does.
  static constexpr std::size_t max_early = 4096;

  using lane_actor::lane_actor;

  void on(begin_shrink request);
  void on(group_retired group);
  void on(shrink_heard heard);
  void on(const peer_closed& peer);
  void on(cancel request);
  void on(close_arbiter request);
  void on(const survey& request);

private:
  using word = protocols::agreement::word;

  struct sitting {
    protocols::membership members;
    std::set<int> lost;                            ///< Until it starts.
    std::optional<protocols::agreement> talk = {}; ///< Once the group's collectives have ended.
    std::vector<operation*> callers = {};
  };

  static void pass(sitting& held, peer from, word said);
  void advance(std::uint64_t group, sitting& held);
  void send(std::uint64_t group, peer to, const word& said);

  std::map<std::uint64_t, sitting> sittings_; ///< By the group's context.
  std::map<peer, word> partial_;
  std::map<peer, std::multimap<std::uint64_t, word>> early_;
};

} // namespace troupe::actors
