#pragma once

#include <map>
#include <set>
#include <vector>

#include "actors/transport/lane_actor.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/keyed_list.hpp"

namespace troupe::actors {

/// What an operation waits for before it starts.
struct precondition {
  std::unique_ptr<operation, releaser> request = {};
  std::shared_ptr<drivers::gpu> gpus = {};
  int device = 0;
  std::shared_ptr<void> event = {};
};

/// Holds operations until their preconditions are met, and later ones of the same ordering domain
/// behind them. It is told when a request of its own lane ends, and polls for all else,
/// also for the GPU tasks that other actors wait for.
class dependency_queue
    : public lane_actor<hold, await_gpu, cancel, request_ended, poll, arm, close_dependencies> {
public:
  dependency_queue(caf::actor_config& config, const environment& known, node_actor* node)
      : lane_actor{config, known}, node_{node}, source_{known.progress.add_source({this})} {}

  void on(hold request);
  void on(await_gpu request);
  void on(cancel request);
  [[gnu::noinline]] void on(request_ended request);
  [[gnu::noinline]] void on(poll request);
  void on(arm request);
  void on(close_dependencies request);

private:
  bool advance(const ordering_domain& domain);
  bool answer_if_finished(const await_gpu& request);
  void let_go(operation& op);
  void watch_head(const ordering_domain& domain);

  node_actor* node_;
  poll_source& source_;

  std::map<ordering_domain, protocols::keyed_list<operation*>> queues_;
  std::set<ordering_domain> polled_;
  /// The domains that need no polling, by the request of this lane that they await.
  std::set<std::pair<const operation*, ordering_domain>> parked_;
  std::vector<await_gpu> tasks_;
  bool has_news_ = false; ///< Some domain has changed since the last poll.
  bool is_closing_ = false;
};

} // namespace troupe::actors
