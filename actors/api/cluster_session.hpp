#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/services/cluster/call.hpp"
#include "drivers/control/job.hpp"
#include "drivers/signal_watch.hpp"

namespace troupe::detail {

/// The steps of a node's life in a cluster that block, and so cannot run on its lane: joining,
/// finding a server to connect to, and draining on SIGTERM.
class cluster_session {
public:
  explicit cluster_session(engine& owner) : owner_{owner} {}

  /// If this throws, the engine has stopped.
  void join(const drivers::member_record& own);

  /// Asks at `address` on a thread of its own, and tells the name service.
  void find_server(std::shared_ptr<const actors::call> asked, std::string address, deadline limit);

  /// Ends its threads.
  void stop() noexcept;

private:
  [[noreturn]] void drain_and_exit() noexcept;

  engine& owner_;
  std::unique_ptr<drivers::signal_watch> termination_;
  drivers::doorbell stopping_; ///< Ends the searches.
  std::mutex searches_mutex_;
  std::vector<std::future<void>> searches_;
  bool searches_ended_ = false;
};

} // namespace troupe::detail
