#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "actors/copies/messages.hpp"
#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// Carries the words of copies between nodes, each peer's in order. Tells of a peer's end once it
/// has passed on all that the peer said.
class herald
    : public lane_actor<say, connected, reach, knock, word_moved, peer_closed, close_copies> {
public:
  using lane_actor::lane_actor;

  void on(say request);
  void on(connected link);
  void on(reach failed);
  void on(knock sign);
  void on(word_moved word);
  void on(const peer_closed& peer);
  void on(close_copies request);

private:
  struct inbox {
    std::deque<operation*> receives;
    std::set<operation*> landed;
    std::optional<std::string> end;
  };

  void hold_back(say request);
  void send_held(peer to);
  void send(peer to, const copies::word& word);
  void post(peer with, operation& op);
  void pass_on(peer from);
  void deliver(peer from, copies::word word);

  std::map<peer, inbox> inboxes_;
  std::set<peer> linked_;
  std::map<peer, std::list<copies::word>> held_; ///< Until there is a link.
  std::set<peer> callers_;                       ///< Those who must be told when it closes.
  bool is_closed_ = false;
};

} // namespace troupe::actors
