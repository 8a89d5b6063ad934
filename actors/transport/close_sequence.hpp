#pragma once

#include <optional>
#include <vector>

#include "actors/transport/deadline_keeper.hpp"

namespace troupe::actors {

class dependency_queue;

/// The order in which the node actor closes its lane: the dependency queue, each service, the
/// matcher, and then the links. Each step may need those after it: a stream's blocks need copies,
/// and attachments the matcher.
class close_sequence : actor_part {
public:
  close_sequence(const environment& known, const service_table& services, link_table& links,
                 deadline_keeper& deadlines) noexcept
      : actor_part{known}, services_{services}, links_{links}, deadlines_{deadlines} {}

  void adopt(matcher& matching, dependency_queue& dependencies) noexcept {
    matcher_ = &matching;
    dependencies_ = &dependencies;
  }

  bool has_begun() const noexcept { return stage_ != stage::open; }

  /// The requests of `close`.
  const std::vector<operation*>& callers() const noexcept { return callers_; }
  void add_caller(operation& close);

  /// Ends the links without waiting for their peers, since the time to close has run out.
  void give_up();

  void on(drained answer);
  void on(const peer_down& peer);
  void on(lane_closing /*lane*/) { ++closing_lanes_; }
  void on(lane_closed lane);

private:
  enum class stage : std::uint8_t {
    open,
    draining_queue,
    draining_services,
    draining_matcher,
    leaving_peers
  };

  void finish_if_possible();

  const service_table& services_;
  link_table& links_;
  deadline_keeper& deadlines_;
  matcher* matcher_ = nullptr;
  dependency_queue* dependencies_ = nullptr;
  stage stage_ = stage::open;
  std::size_t drained_services_ = 0;
  std::vector<operation*> callers_;
  std::size_t closing_lanes_ = 0;
  std::optional<fault> lane_fault_; ///< The first that another lane has closed with.
  std::optional<std::pair<peer, shared_loss>> abandoned_; ///< The first peer that was given up.
};

} // namespace troupe::actors
