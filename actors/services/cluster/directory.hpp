#pragma once

#include <condition_variable>

#include <absl/container/flat_hash_map.h>
#include <troupe/cluster.hpp>

#include "actors/services/cluster/follower.hpp"
#include "actors/services/cluster/membership_state.hpp"
#include "actors/services/cluster/topic_table.hpp"
#include "drivers/logger.hpp"

namespace troupe::actors {

/// The calls of a node that the cluster's own actors make. They reach its present identity.
class cluster_calls {
public:
  virtual ~cluster_calls() = default;

  virtual owning_request<peer> connect(const std::string& addresses) = 0;
  virtual void disconnect(peer server) = 0;
  virtual owning_request<caf::actor> find_placement(peer member) = 0;
  virtual owning_request<caf::actor> lookup(std::optional<peer> server, const followed& what) = 0;

  /// The peer on which a remote actor lives, if that has a link of its own to this node.
  virtual std::optional<peer> home_of(const caf::strong_actor_ptr& actor) = 0;
};

/// A singleton or a type of entity that this member has offered to run.
struct role_terms {
  std::function<caf::strong_actor_ptr(const activation&)> spawn;
  std::set<std::string> interface;
  restart_policy policy;
};

} // namespace troupe::actors

namespace troupe::detail {

/// All that a node has of one cluster, as its member or its client: the handles that follow actors
/// there, its subscriptions, and what it offers to run. Any thread may use it.
class directory : public std::enable_shared_from_this<directory> {
public:
  struct origin {
    caf::actor_system& system;
    std::shared_ptr<actors::cluster_calls> calls;
    std::shared_ptr<actors::membership_state> membership; ///< Null for a client.
    std::string addresses;                                ///< A client's.
    drivers::logger log;
    std::chrono::nanoseconds stop_time; ///< For an actor that has been asked to quit.
  };

  /// Starts its actors.
  static std::shared_ptr<directory> start(origin from);

  explicit directory(origin from) : from_{std::move(from)} {}
  ~directory() { close(); }

  const origin& from() const noexcept { return from_; }
  actors::topic_table& topics() noexcept { return *topics_; }

  /// The same handle for as long as anybody holds it, so that a sender's messages keep their order.
  caf::strong_actor_ptr follow(const actors::followed& what);
  void forget(const actors::followed& what);
  std::vector<caf::strong_actor_ptr> followers();

  caf::strong_actor_ptr locator();

  /// Has the locator find the actor of a follower. It calls `note_located` when that is over.
  void locate(const caf::strong_actor_ptr& follower);
  void note_located();

  void subscribe(const std::string& topic, const caf::strong_actor_ptr& subscriber,
                 std::size_t queue);

  /// For a dropped message that has no sender to tell. Prints the first with each error code.
  void warn_once(const protocols::fault& why);

  /// Returns false if it has that role already.
  bool add_role(const std::string& role, actors::role_terms terms);
  std::map<std::string, std::shared_ptr<const actors::role_terms>> roles();

  /// For a node that closes. Says whether it has a role or a client. If not, it takes no client
  /// from now on, since the close would not wait for a new client.
  bool needs_draining();

  /// Counts an actor that is about to start here. Returns false if the node is leaving.
  bool note_starting();
  void note_stopped();

  /// Likewise counts a client, or the other members, who may still send messages here. A node that
  /// leaves waits a second for them at most.
  bool add_sender();
  void remove_sender();

  /// From now on it runs nothing, and stops what it has.
  void stop_hosting();
  bool is_hosting();

  /// Waits until no actor runs here and, `with_messages`, no message waits for the locator. Returns
  /// false if `limit` comes first.
  bool await_idle(bool with_messages, std::chrono::steady_clock::time_point limit);

  /// Ends its actors, and lets go of all others.
  void close();
  bool is_closed();

private:
  using key = std::tuple<actors::followed::type, std::string, std::string, std::size_t>;

  static key key_of(const actors::followed& what);
  void tell_placement();

  const origin from_;
  const std::shared_ptr<actors::topic_table> topics_ =
      std::make_shared<actors::topic_table>(from_.system);
  std::mutex mutex_; ///< No handle may be dropped under it, since a follower's end takes it.
  std::condition_variable idle_;
  caf::strong_actor_ptr locator_;
  absl::flat_hash_map<key, caf::weak_actor_ptr> followers_;
  std::deque<caf::strong_actor_ptr> recent_; ///< Kept alive for callers that ask for each message.
  std::map<std::string, std::shared_ptr<const actors::role_terms>> roles_;
  std::set<errc> warned_;
  std::size_t locating_ = 0;
  std::size_t running_ = 0;
  std::size_t senders_ = 0;
  std::chrono::steady_clock::time_point senders_until_;
  bool is_hosting_ = true;
  bool takes_senders_ = true;
};

} // namespace troupe::detail
