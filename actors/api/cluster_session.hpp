#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/services/cluster/call.hpp"
#include "actors/services/cluster/membership_state.hpp"
#include "drivers/control/job.hpp"
#include "drivers/signal_watch.hpp"

namespace troupe::detail {

class cluster_member;
class directory;

/// What a node has of clusters, as a member or a client. A member gets a new engine with each new
/// identity, and this outlives those. It also runs the steps that block, and so cannot run on a
/// lane.
class cluster_session : public std::enable_shared_from_this<cluster_session> {
public:
  cluster_session();
  ~cluster_session();

  /// Makes the node a member. It comes before the first engine, which must be given `place`.
  void prepare_member(drivers::job_session& place, const protocols::settings& settings);

  /// Takes the first engine, and joins if the node is a member. If that throws, the engine has
  /// stopped.
  void start(const std::shared_ptr<engine>& first, bool reports_stalls);

  /// The engine of the node's present identity. Null once it has been destroyed.
  std::shared_ptr<engine> current() const;

  /// Returns false if the node has begun to close, and so keeps the engine that it has.
  bool replace(const std::shared_ptr<engine>& next);

  /// From now on the node keeps its engine, which this returns.
  std::shared_ptr<engine> settle();

  const std::shared_ptr<actors::membership_state>& state() const noexcept { return state_; }

  /// That of the node's own cluster. Null unless it is an embedded member.
  std::shared_ptr<directory> own_directory() const;

  /// That of the cluster at `addresses`. It lasts as long as the node, as subscriptions must.
  std::shared_ptr<directory> visit(const std::string& addresses);

  /// Asks at `address` on a thread of its own, and tells the name service of `asker`.
  void find_server(engine& asker, std::shared_ptr<const actors::call> asked, std::string address,
                   deadline limit);

  /// Calls them off, and waits for their threads, which use the engines that have asked.
  void end_searches();

  /// Has other members take over what runs here, and waits for that and for the messages that
  /// wait for an actor to be found.
  void hand_over(deadline limit);

  /// The same without blocking. `then` may run on another thread.
  void hand_over_then(deadline limit, const std::function<void()>& then);

  /// Has the member leave its cluster once `closing` has finished.
  void leave_after(operation& closing, deadline limit);

  /// Ends its threads.
  void stop() noexcept;

private:
  std::shared_ptr<directory> start_directory(std::string addresses);
  std::vector<std::shared_ptr<directory>> directories() const;
  void begin_draining();
  [[noreturn]] void drain_and_exit() noexcept;

  const std::shared_ptr<actors::membership_state> state_ =
      std::make_shared<actors::membership_state>();
  std::unique_ptr<cluster_member> member_;
  std::unique_ptr<drivers::signal_watch> termination_;
  std::unique_ptr<drivers::signal_watch> stall_signal_;
  drivers::doorbell stopping_; ///< Ends the searches.

  mutable std::mutex mutex_;
  std::weak_ptr<engine> current_;
  std::shared_ptr<engine> renewed_; ///< The node's handle holds only the first.
  std::shared_ptr<directory> own_directory_;
  std::map<std::string, std::shared_ptr<directory>> visited_;
  std::vector<std::future<void>> threads_; ///< Of searches, and of a handover.
  bool is_settled_ = false;
  bool has_stopped_ = false;
};

} // namespace troupe::detail
