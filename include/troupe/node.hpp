#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <troupe/group.hpp>
#include <troupe/options.hpp>
#include <troupe/request.hpp>
#include <troupe/shared_array.hpp>

namespace caf {
class actor_system;
} // namespace caf

namespace troupe {

class driver;

namespace detail {
class engine;
} // namespace detail

/// A job that the application has already, such as an MPI communicator.
struct job_exchange {
  int rank = 0;
  int size = 1;
  /// Gives every rank the `mine` of all, in the order of their ranks. They are equally long.
  /// It is called twice, inside the node's constructor, and carries the job's key.
  std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)> allgather = {};
};

/// Options of one node.
struct node_options {
  /// Values by name, as in docs/settings.md. They override `TROUPE_<NAME>` and CAF's options.
  std::map<std::string, std::string> settings = {};
  /// Makers of further drivers, by name; see <troupe/driver.hpp>. `a:0` and `a:1` are rails of `a`.
  std::map<std::string, std::function<std::unique_ptr<driver>()>> drivers = {};
  /// The job to join, in place of any launcher's.
  std::optional<job_exchange> job = {};
};

/// This process's member of a job. The job is of one, unless a launcher started the process, or
/// an option names another. Except under plain `troupe run`, joining waits for all ranks.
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

  node(node&& other) noexcept = default;
  node& operator=(node&& other) noexcept;
  ~node();

  /// All ranks of the job.
  group world() const;

  /// Memory for `count` values that peers on this host copy from with no system call.
  /// It comes in whole pages. Throws `errc::out_of_memory`.
  template <class T = std::byte>
  requires std::is_trivially_copyable_v<T> shared_array<T> allocate(std::size_t count)
  const { return {allocate_bytes(count, sizeof(T)), count}; }

  /// Fails pending receives, finishes pending sends and leaves the job. It is not collective.
  /// Sends unfinished at `limit` fail, and it throws `errc::timed_out`, but the node is closed.
  /// From then on, operations fail with `errc::closed`.
  void close(deadline limit);

  /// As `close(limit)`, with the `close_timeout` setting.
  void close();

  /// As `close(limit)`, but does not block.
  request start_close(deadline limit);

  /// Ends the job at once. The launcher exits with `code`.
  [[noreturn]] void abort(int code) const noexcept;

private:
  friend detail::access;

  explicit node(std::shared_ptr<detail::engine> engine) noexcept;

  detail::engine& engine() const;
  std::shared_ptr<void> allocate_bytes(std::size_t count, std::size_t element_size) const;

  std::shared_ptr<detail::engine> engine_;
};

} // namespace troupe
