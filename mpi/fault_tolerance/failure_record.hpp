#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include <troupe/group.hpp>

#include "mpi/objects/failure.hpp"

namespace troupe::mpi {

struct communicator;

/// What a rank knows of a communicator's failed ranks, which of those it has acknowledged, and
/// whether the communicator is revoked. Any thread may call.
class failure_record {
public:
  explicit failure_record(communicator& ranks) noexcept : ranks_{ranks} {}

  /// Records the rank that `thrown` blames, which the engine may not list as lost yet. On a revoked
  /// communicator a loss becomes `MPIX_ERR_REVOKED`, for which programs repeat their calls.
  void note(failure& thrown);
  void add_failed(peer lost);

  /// Takes in what the engine knows by now. The request ends when the engine learns more.
  [[nodiscard]] request learn_and_watch();
  void learn();

  /// Whether this rank has heard of any failure. It does not ask the engine.
  bool has_any() const noexcept { return has_any_.load(std::memory_order_relaxed); }
  bool has_unacknowledged() const;

  /// In the order in which they became known.
  std::vector<peer> failed() const;
  std::vector<peer> acknowledged() const;

  /// Acknowledges at least the first `count` failed ranks. Returns how many are acknowledged.
  std::size_t acknowledge(std::size_t count);

  void revoke();
  bool is_known_revoked() const noexcept { return is_revoked_.load(std::memory_order_relaxed); }
  bool is_revoked();
  void require_unrevoked();

private:
  std::size_t take_damage();

  communicator& ranks_;
  std::atomic<bool> has_any_ = false;
  std::atomic<bool> is_revoked_ = false;
  mutable std::mutex mutex_; ///< Guards the rest.
  std::vector<peer> failed_;
  std::size_t acknowledged_ = 0;
};

} // namespace troupe::mpi
