// A process's place in its job or cluster, from which all groups come. See docs/running.md.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <troupe/cluster_state.hpp>
#include <troupe/counters.hpp>
#include <troupe/group.hpp>
#include <troupe/lane.hpp>
#include <troupe/options.hpp>
#include <troupe/partition.hpp>
#include <troupe/peer.hpp>
#include <troupe/request.hpp>
#include <troupe/shared_array.hpp>

namespace caf {
class actor;
class actor_system;
class message;
} // namespace caf

namespace troupe {

class collective_driver;
class driver;

namespace detail {
class engine;
} // namespace detail

/// A job that the application has already, such as an MPI communicator.
struct job_exchange {
  int rank = 0; ///< This process's rank.
  int size = 1; ///< The number of ranks.
  /// Gives every rank the `mine` of all, in the order of their ranks. All are equally long.
  /// It is called twice, inside the node's constructor, and carries the job's key.
  std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)> allgather = {};
};

/// Options of one node.
struct node_options {
  /// Settings, which override `TROUPE_<NAME>` and CAF's options.
  setting_values settings = {};
  /// Makers of further drivers, by name; see <troupe/driver.hpp>. `a:0` and `a:1` are rails of `a`.
  std::map<std::string, std::function<std::unique_ptr<driver>()>> drivers = {};
  /// The job to join, in place of any launcher's.
  std::optional<job_exchange> job = {};
  /// Makers of further collective drivers, by name; see <troupe/collective_driver.hpp>.
  std::map<std::string, std::function<std::unique_ptr<collective_driver>()>> collective_drivers =
      {};
};

/// This process's member of a job. The job has one rank, unless a launcher started the process, or
/// an option names another job. Except under plain `troupe run`, joining waits for all ranks.
///
/// With the setting `listen`, or `join` without `job_size`, it is a member of a cluster as well.
class node {
public:
  /// Joins the job, with an actor system of its own. The destructor closes the node.
  node();

  /// As `node()`, with options.
  explicit node(const node_options& options);

  /// Joins the job from inside `system`, whose configuration went through `troupe::configure`.
  /// The engine outlives this handle: it runs until `close` or until the system stops.
  explicit node(caf::actor_system& system, const node_options& options = {});

  /// A whole job of `size` nodes in this process, for tests. Element i has rank i.
  static std::vector<node> local_job(int size, const node_options& options = {});

  /// A local job of several partitions, each with a name and a size, in the universe's order.
  static std::vector<node> local_job(const std::vector<std::pair<std::string, int>>& partitions,
                                     const node_options& options = {});

  node(node&& other) noexcept = default;
  node& operator=(node&& other) noexcept;
  ~node();

  /// All ranks of this program.
  group world() const;

  /// The lane of remote actors, and of every group that has not been put on another.
  lane main_lane() const;

  /// Memory for `count` values that peers on this host copy from with no system call.
  /// It comes in whole pages. Throws `errc::out_of_memory`.
  template <class T = std::byte>
  requires std::is_trivially_copyable_v<T> shared_array<T> allocate(std::size_t count)
  const { return {allocate_bytes(count, sizeof(T)), count}; }

  /// The traffic of all lanes so far, without clients and members that have gone. It waits for no
  /// peer, so an actor on CAF's scheduler may call it. Throws `errc::closed`; and
  /// `errc::would_deadlock` on one lane of several, or in a reduction.
  std::vector<traffic_counter> counters() const;

  // Partitions and streams; see docs/streams.md. None of these is collective.

  /// All ranks of the job, whichever program they run.
  group universe() const;

  /// The job's programs, in the order of their first ranks in the universe.
  std::vector<partition> partitions() const;

  /// The partition that this node is in.
  partition own_partition() const;

  /// The partition called `name`. Throws `errc::unknown_name`, with the names that there are.
  partition find_partition(std::string_view name) const;

  /// This node's partners in `partition`, whose ranks get the same pairs from the same `how` and
  /// `seed`. Throws `errc::mismatch` if a fixed map has unequal sizes.
  peer_map map(std::string_view partition, mapping how, std::uint64_t seed = 0) const;

  /// This node's partners in `others`, for any two lists of ranks or members. `own` must include
  /// this node.
  peer_map map(const std::vector<peer>& own, const std::vector<peer>& others, mapping how,
               std::uint64_t seed = 0) const;

  /// A member of the cluster, or else a rank of the universe, that reads an open stream `name`, now
  /// or before the deadline. Throws `errc::unknown_name`.
  peer find_stream(std::string_view name, const call_options& options = {}) const;

  /// As `find_stream`, but does not block.
  owning_request<peer> start_find_stream(std::string_view name,
                                         const call_options& options = {}) const;

  // Other jobs; see docs/spawning.md.

  /// If `group::spawn` has started this job, the merged group that `spawn` returns too. All ranks
  /// of the universe call it, once. It blocks, and throws `troupe::error`.
  std::optional<group> join_parents() const;

  /// A port for `group::accept`. Throws `errc::cannot_join`.
  port open_port(const port_options& options = {}) const;

  /// False if the launcher is known to end the job when a rank fails, as `troupe run` does without
  /// `--keep-going`.
  bool outlives_losses() const;

  /// Whether the setting `gpu_aware` is on, or has found that this program uses a GPU.
  bool is_gpu_aware() const;

  // Clusters; see docs/services.md.

  /// This node's identity. A member that has been removed comes back with a new one.
  peer id() const;

  /// Where others can join or connect, with the port that is really in use. Empty if the node
  /// does not listen.
  std::string address() const;

  /// The cluster as this node knows it now, itself included, in the order of their identities.
  /// Empty if it is in none.
  std::vector<member> members() const;

  /// Where this node stands in its cluster at this moment.
  cluster_state state() const;

  /// A group of `peers`, which are members or ranks of the universe, and include this node. Each of
  /// them makes it from the same list and name. It is not collective.
  group make_group(std::vector<peer> peers, std::string_view name = {}) const;

  /// Connects to the service at `address` as a client, with the `key_file` setting, and returns the
  /// peer that stands for this connection. Of several addresses, separated by commas, it takes one
  /// that serves. Throws `errc::cannot_join`.
  peer connect(std::string_view address, const call_options& options = {}) const;

  /// As `connect`, but does not block.
  owning_request<peer> start_connect(std::string_view address,
                                     const call_options& options = {}) const;

  /// Sends what waits for `server`, and then ends a connection that `connect` made.
  void disconnect(peer server) const;

  // Actors; see docs/actors.md. These need <troupe/actors.hpp>, and a node that is embedded. Those
  // that block throw `troupe::error`, and have a `start_` form for use inside an actor.

  /// Gives `actor` a name, which keeps it alive until it quits or is unpublished. In a cluster, no
  /// other member may have the name.
  template <class Handle>
  void publish(const Handle& actor, std::string_view name, const call_options& options = {}) const;

  /// As `publish`, but does not block.
  template <class Handle>
  request start_publish(const Handle& actor, std::string_view name,
                        const call_options& options = {}) const;

  /// Withdraws a name that this node has published.
  void unpublish(std::string_view name) const;

  /// The actor that `where` publishes as `name`, now or before the deadline. A client's server
  /// looks through its whole cluster.
  template <class Handle = caf::actor>
  Handle lookup(destination where, std::string_view name, const call_options& options = {}) const;

  /// As `lookup`, but does not block.
  template <class Handle = caf::actor>
  owning_request<Handle> start_lookup(destination where, std::string_view name,
                                      const call_options& options = {}) const;

  /// As `lookup`, from any member of the cluster, or else any rank of the universe.
  template <class Handle = caf::actor>
  Handle lookup(std::string_view name, const call_options& options = {}) const;

  /// As `lookup(name)`, but does not block.
  template <class Handle = caf::actor>
  owning_request<Handle> start_lookup(std::string_view name,
                                      const call_options& options = {}) const;

  /// Spawns an actor at `where`, whose configuration has `add_actor_type(type, ...)`.
  template <class Handle = caf::actor>
  Handle remote_spawn(destination where, std::string_view type, const caf::message& arguments,
                      const call_options& options = {}) const;

  /// As `remote_spawn`, but does not block.
  template <class Handle = caf::actor>
  owning_request<Handle> start_remote_spawn(destination where, std::string_view type,
                                            const caf::message& arguments,
                                            const call_options& options = {}) const;

  /// Spawns an event-based actor that runs on this node's lane, between its polls. That is the
  /// quickest place, and a handler that takes long holds up all traffic.
  template <class Function, class... Arguments>
  auto spawn_pinned(Function function, Arguments&&... arguments) const;

  /// As the other `spawn_pinned`, for a class.
  template <class Actor, class... Arguments>
  auto spawn_pinned(Arguments&&... arguments) const;

  /// Completes when the queue to `receiver` has room for an eighth of the `actor_queue` setting.
  template <class Handle>
  request room_for(const Handle& receiver, const wait_options& options = {}) const;

  /// Sends `watcher` a `member_joined` for each member, and then each change. It keeps `watcher`
  /// alive until `watcher` quits.
  template <class Handle>
  void watch_members(const Handle& watcher) const;

  /// Sends `watcher` the `state()`, and then again whenever the view, the identity or `is_serving`
  /// changes.
  template <class Handle>
  void watch_state(const Handle& watcher) const;

  /// The peer on which `actor` lives, or through which it is reached.
  template <class Handle>
  peer peer_of(const Handle& actor) const;

  /// Fails pending receives, finishes pending sends and leaves the job. It is not collective.
  /// Sends unfinished at `limit` fail, and it throws `errc::timed_out`, but the node is closed.
  /// From then on, operations fail with `errc::closed`.
  void close(deadline limit);

  /// As `close(limit)`, with the `close_timeout` setting.
  void close();

  /// As `close(limit)`, but does not block.
  request start_close(deadline limit);

  /// As `close()`, but does not block.
  request start_close();

  /// Ends the job at once. The launcher exits with `code`.
  [[noreturn]] void abort(int code) const noexcept;

private:
  friend detail::access;

  explicit node(std::shared_ptr<detail::engine> engine) noexcept;

  static request adopt(detail::operation* operation) noexcept;

  std::shared_ptr<detail::engine> engine() const;
  std::shared_ptr<void> allocate_bytes(std::size_t count, std::size_t element_size) const;

  std::shared_ptr<detail::engine> engine_;
};

} // namespace troupe
