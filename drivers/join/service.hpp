// Nodes that listen at an address, and how others first ask who they are.
#pragma once

#include <chrono>
#include <string>

#include "drivers/control/job.hpp"
#include "drivers/doorbell.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

struct inquiry_terms {
  std::string address; ///< Or several.
  keyring keys;
  std::chrono::steady_clock::time_point deadline;
  bool insists = false; ///< It tries again while nobody listens, or no name resolves.
  const doorbell* called_off = nullptr; ///< Ends it early.
};

struct inquiry_result {
  server_record server;
  ip_endpoint own; ///< This host's address on the way there, without a port.
};

/// Proves the key to the service at an address, and asks who it is. Of several, it prefers one that
/// serves. Throws `std::runtime_error`.
inquiry_result inquire(const inquiry_terms& terms);

/// As `inquire`, at the `join` setting. Throws `errc::cannot_join`.
inquiry_result ask_to_join(const protocols::settings& settings, keyring keys);

/// Turns `alone`, a job of one, into a cluster's member. It keeps any listener that it has.
job_session open_service_session(const protocols::settings& settings, job_session alone);

/// The session of a member's next identity, at the same port. Throws `std::system_error`.
job_session renewed(const job_session& member);

} // namespace troupe::drivers
