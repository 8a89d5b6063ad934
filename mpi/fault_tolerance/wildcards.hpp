// Receives and probes from any source. The engine's own fail once for each loss. ULFM's fail until
// the loss is acknowledged, and a non-blocking receive stays pending meanwhile.
#pragma once

#include "mpi/communicators/communicator.hpp"

namespace troupe::mpi {

/// Whether such a call must be posted to survive losses, and be waited for by `await_wildcard`.
bool needs_watching(const communicator& ranks);

/// Waits until `pending` has finished, and returns true; or until a failure is unacknowledged.
bool await_wildcard(request& pending, communicator& ranks);

/// As `await_wildcard`, for a blocking call. On a failure it cancels `pending`, and throws.
void await_or_withdraw(request& pending, communicator& ranks);

[[noreturn]] void refuse_wildcard(int error_class, const communicator& ranks);

} // namespace troupe::mpi
