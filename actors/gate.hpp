#pragma once

#include <deque>
#include <map>
#include <set>

#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// What an operation waits for before it starts.
struct precondition {
  std::unique_ptr<operation, releaser> request = {};
  std::shared_ptr<drivers::gpu> gpus = {};
  int device = 0;
  std::shared_ptr<void> event = {};
};

/// The line of a caller's operation. One that an actor has made has none.
std::optional<gate_line> line_of(const operation& op) noexcept;

/// Holds operations until their preconditions are met, and the later ones of their lines behind
/// them. It is told when a request of its own lane ends, and polls for all else.
class gate : public lane_actor<hold, cancel, request_ended, poll, arm, close_gate> {
public:
  using lane_actor::lane_actor;

  void on(hold request);
  void on(cancel request);
  [[gnu::noinline]] void on(request_ended request);
  [[gnu::noinline]] void on(poll request);
  void on(arm request);
  void on(close_gate request);

private:
  bool advance(const gate_line& line);
  void let_go(operation& op);
  void watch(const gate_line& line);

  std::map<gate_line, std::deque<operation*>> lines_;
  std::set<gate_line> polled_;
  std::set<std::pair<const operation*, gate_line>> parked_; ///< By the request that they await.
  bool has_news_ = false; ///< Some line has changed since the last poll.
  bool is_closing_ = false;
};

} // namespace troupe::actors
