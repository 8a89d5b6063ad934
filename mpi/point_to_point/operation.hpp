#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <troupe/request.hpp>

#include "mpi/objects/failure.hpp"

namespace troupe::mpi {

struct communicator;

/// What an operation needs if it is more than one request of the engine.
struct operation_details {
  // Buffers are kept by these, and so come before the requests that use them.
  std::function<void()> then;              ///< Runs once, when all requests have succeeded.
  std::function<void(MPI_Status&)> report; ///< Gives the status, each time that is asked for.
  std::function<void(bool is_finished)> cancel;
  std::function<void()> retire;          ///< Runs when its MPI request is freed.
  std::shared_ptr<communicator> watched; ///< Of a receive from any source; see wildcards.hpp.
  std::uint64_t promise = 0;             ///< Of a generalized request.

  std::vector<request> others;
  std::size_t finished = 0; ///< How many of `others` are known to have finished.
};

/// An MPI operation that has started. An empty one has finished.
struct operation {
  enum class outcome : std::uint8_t { nothing, envelope, no_process };

  operation() noexcept = default;
  operation(request started) noexcept : pending{std::move(started)} {}

  /// A receive, whose status names ranks from `first` on.
  operation(request started, int first) noexcept
      : pending{std::move(started)}, first_peer{first}, reports{outcome::envelope} {}

  operation_details& details();

  /// A request of the engine that it still waits for; or null. It does not poll.
  request* unfinished() noexcept;

  /// The communicator whose unacknowledged failures would hold it up; or null.
  communicator* watched() const noexcept {
    return more != nullptr && !pending.has_finished() ? more->watched.get() : nullptr;
  }

  /// Waits, fills `wanted` unless that is null, and throws any failure. It may be called again.
  void conclude(MPI_Status* wanted);

  std::unique_ptr<operation_details> more;
  request pending;
  int owner = 0; ///< The object whose error handler hears of its failure.
  int first_peer = 0;
  outcome reports = outcome::nothing;
};

/// Concludes the operation of a blocking call, which never stays pending.
void finish(operation&& started, MPI_Status* wanted = nullptr);

/// Lets a send of the library's own go on unobserved. If its peer is lost, other calls say so.
void forget(request sent);

/// A request that finishes when any thread says so. It is a message that the rank sends itself, so
/// it can be waited for among the engine's own.
struct promise {
  /// Reports of stalls say that it is `what`.
  explicit promise(const char* what);

  /// It does not block, so a handler may call it.
  static void fulfil(std::uint64_t number);

  std::uint64_t number;
  request awaited;
};

} // namespace troupe::mpi
