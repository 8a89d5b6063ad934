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

/// A node's state as a member or a client of clusters. A member gets a new engine with each new
/// identity, and the session outlives those engines. It also runs the steps that block, which a
/// lane cannot.
class cluster_session : public std::enable_shared_from_this<cluster_session> {
public:
  cluster_session();
  ~cluster_session();

  /// Makes the node a member. Call it before making the first engine from `place`.
  void prepare_member(drivers::job_session& place, const protocols::settings& settings);

  /// Takes the first engine, and joins if the node is a member. If that throws, the engine has
  /// stopped.
  void start(const std::shared_ptr<engine>& first, bool reports_stalls);

  /// The engine of the node's present identity. Null once that engine has been destroyed.
  std::shared_ptr<engine> current() const;

  /// Makes `next` the current engine. Returns false, and changes nothing, after `pin_engine`.
  bool replace(const std::shared_ptr<engine>& next);

  /// Returns the current engine, which is never replaced from now on. For a node that is closing.
  std::shared_ptr<engine> pin_engine();

  const std::shared_ptr<actors::membership_state>& state() const noexcept { return state_; }

  /// The directory of the node's own cluster. Null unless the node is an embedded member.
  std::shared_ptr<directory> own_directory() const;

  /// The directory of the cluster at `addresses`. It lasts as long as the node, as subscriptions
  /// must.
  std::shared_ptr<directory> client_directory(const std::string& addresses);

  /// Looks for a server at `address` on a new thread, and reports to the name service of `asker`.
  void find_server(engine& asker, std::shared_ptr<const actors::call> asked, std::string address,
                   deadline limit);

  /// Cancels the searches of `find_server`, and waits for their threads, which use their askers.
  /// Those that `spared` has asked for go on.
  void end_searches(const engine* spared = nullptr);

  /// Has other members take over what runs here, and waits for that and for the messages that
  /// wait for an actor to be found.
  void hand_over(deadline limit);

  /// As `hand_over`, but calls `then` in place of blocking. `then` may run on another thread.
  void hand_over_then(deadline limit, const std::function<void()>& then);

  /// Has the member leave its cluster once `closing` has finished.
  void leave_after(operation& closing, deadline limit);

  /// Leaves the cluster, closes the directories, and ends the session's threads.
  void stop() noexcept;

private:
  /// A search or a handover.
  struct task {
    const engine* asker = nullptr;
    std::weak_ptr<drivers::doorbell> cancel; ///< A search owns it until it returns.
    std::future<void> thread;
  };

  void start_search(const engine& asker,
                    const std::function<void(const drivers::doorbell*)>& search);
  std::shared_ptr<directory> start_directory(std::string addresses);
  std::vector<std::shared_ptr<directory>> directories() const;
  void begin_draining();
  [[noreturn]] void drain_and_exit() noexcept;

  const std::shared_ptr<actors::membership_state> state_ =
      std::make_shared<actors::membership_state>();
  std::unique_ptr<cluster_member> member_;
  std::unique_ptr<drivers::signal_watch> termination_;
  std::unique_ptr<drivers::signal_watch> stall_signal_;

  mutable std::mutex mutex_;
  std::weak_ptr<engine> current_;
  std::shared_ptr<engine> renewed_; ///< Keeps a later engine alive; the node holds the first.
  std::shared_ptr<directory> own_directory_;
  std::map<std::string, std::shared_ptr<directory>> client_directories_;
  std::vector<task> tasks_;
  bool is_pinned_ = false;
  bool has_stopped_ = false;
};

} // namespace troupe::detail
