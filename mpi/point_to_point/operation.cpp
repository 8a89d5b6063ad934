#include "mpi/point_to_point/operation.hpp"

#include <troupe/completion.hpp>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/fault_tolerance/wildcards.hpp"
#include "mpi/point_to_point/status.hpp"

namespace troupe::mpi {

operation_details& operation::details() {
  if (more == nullptr)
    more = std::make_unique<operation_details>();
  return *more;
}

request* operation::unfinished() noexcept {
  if (!pending.has_finished())
    return &pending;
  for (; more != nullptr && more->finished < more->others.size(); ++more->finished)
    if (request& next = more->others[more->finished]; !next.has_finished())
      return &next;
  return nullptr;
}

void operation::conclude(MPI_Status* wanted) try {
  if (communicator* const ranks = watched(); ranks != nullptr && !await_wildcard(pending, *ranks))
    refuse_wildcard(MPIX_ERR_PROC_FAILED_PENDING, *ranks);
  std::error_code code;
  status result = pending.wait(code);
  const std::optional<error> failed = code ? pending.failure() : std::nullopt;
  if (failed)
    result.bytes = code == errc::truncated ? failed->buffer_bytes() : 0;
  if (reports == outcome::envelope && (!code || code == errc::truncated))
    set_envelope(wanted, result, first_peer);
  else
    set_empty(wanted, reports == outcome::no_process ? MPI_PROC_NULL : MPI_ANY_SOURCE);
  if (more != nullptr)
    wait_all(more->others);
  if (code == errc::cancelled) {
    if (wanted != nullptr)
      status_set_cancelled(*wanted, true);
  } else if (code) {
    pending.wait();
  }
  if (more != nullptr && more->then)
    std::exchange(more->then, {})();
  if (MPI_Status unwanted{}; more != nullptr && more->report)
    more->report(wanted != nullptr ? *wanted : unwanted);
} catch (const error& thrown) {
  throw failure_of(thrown, owner);
} catch (failure& thrown) {
  thrown.owner = owner;
  throw;
}

void finish(operation&& started, MPI_Status* wanted) {
  if (started.more == nullptr && wanted == nullptr && started.pending.has_succeeded())
    return;
  if (communicator* const ranks = started.watched())
    await_or_withdraw(started.pending, *ranks);
  started.conclude(wanted);
}

void forget(request sent) {
  static const handler& ignore = *new handler{[](const event& /*outcome*/) {}};
  if (sent.has_finished())
    std::ignore = sent.failure();
  else
    std::move(sent).signal(ignore);
}

promise::promise(const char* what)
    : number{++this_process().last_tag}, awaited{this_process().self.named(what).recv(
                                             0, number, std::span<std::byte>{})} {}

void promise::fulfil(std::uint64_t number) {
  this_process().self.send(0, number, borrow(std::span<const std::byte>{})).detach();
}

} // namespace troupe::mpi
