#pragma once

#include <deque>
#include <string>

#include "actors/transport/service.hpp"

namespace troupe::actors {

/// An exception has left a handler. `op` is the operation that its message had brought, if any.
struct actor_failed {
  pinned_actor::responsibility of;
  std::string what;
  operation_ref op;
};

/// The node's supervisor. An actor that has thrown goes on with its next message, but what it was
/// doing is lost. So that nobody waits for that, its link ends or its service's requests fail. The
/// supervisor also reports what the lane waits for, when asked or after `stall_timeout`.
class supervisor : public lane_actor<actor_failed, report_stall, timeout> {
public:
  supervisor(caf::actor_config& config, const environment& known, node_actor* node,
             const service_table* services);

  void on(actor_failed failure);
  void on(report_stall request);
  void on(timeout timer);

private:
  void watch_for_stall();
  void fail_requests(const actor_failed& failure, std::span<const operation_ref> held);

  node_actor* node_;
  const service_table& services_;
  std::deque<actor_failed> failures_; ///< Their requests have yet to be failed.
};

} // namespace troupe::actors
