// Processes that meet at an address to make a job. The first that can listen there is the host;
// the rest are its joiners.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>

#include "drivers/control/job.hpp"
#include "drivers/logger.hpp"
#include "protocols/rank_assignment.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

struct bootstrap_terms {
  std::string place; ///< The address as it was typed.
  job_key key;
  protocols::party own;
  std::chrono::nanoseconds patience;
  logger log{};
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::now() + patience;

  /// Until there are ranks, handshakes take the host for rank 0 of 2, and each joiner for rank 1.
  ticket pass(int role) const noexcept;

  /// Throws `errc::cannot_join`.
  [[noreturn]] void give_up(const std::string& why) const;
};

/// A bootstrap that every process has joined.
class bootstrap {
public:
  virtual ~bootstrap() = default;

  /// The first rank of this process's party.
  virtual int first_rank() const noexcept = 0;

  /// An allgather in which this process has `rank`.
  virtual void allgather(int rank, std::span<const std::byte> mine, std::span<std::byte> all) = 0;
};

/// Both wait for everybody, and throw `errc::cannot_join`. `terms` must outlive the result.
std::unique_ptr<bootstrap> serve_bootstrap(const bootstrap_terms& terms, descriptor listener);

/// While `has_other_owner`, the address is this host's, and some other program listens there. That
/// may be a port forward, so it gets a moment to answer.
std::unique_ptr<bootstrap> join_bootstrap(
    const bootstrap_terms& terms, std::span<const ip_endpoint> addresses,
    const std::function<bool()>& has_other_owner = [] { return false; });

/// Joins the job at the `join` setting. Under `troupe run`, `launched` is the session that it gave.
job_session join_at_address(const protocols::settings& settings, job_session launched);

} // namespace troupe::drivers
