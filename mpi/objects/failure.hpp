#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include <fmt/format.h>
#include <mpi.h>
#include <troupe/peer.hpp>

namespace troupe::mpi {

/// Why an MPI call fails. Its binding catches it, and calls an error handler.
class failure : public std::runtime_error {
public:
  failure(int error_class, const std::string& sentence, int handle = 0)
      : std::runtime_error{sentence}, code{error_class}, owner{handle} {}

  int code;  ///< A class; or whatever a user's callback has returned, which passes on unchanged.
  int owner; ///< If not 0, the object whose handler is called, in place of the call's.
  bool is_from_callback = false;
  bool is_agreed = false; ///< All ranks have it, so what only this one knows must not change it.
  std::optional<peer> blamed = {}; ///< The lost peer, if the failure is a loss.
  /// With `MPI_ERR_IN_STATUS`, the code of the first failed request, which the handler gets.
  int first_code = 0;
};

/// Whether `thrown` is a loss or a revocation, after which an object can still be freed.
bool is_survivable(const std::exception& thrown);

/// Anything that a call can throw, as a failure. `owner` becomes its owner, unless it has one.
failure failure_of(const std::exception& thrown, int owner);

[[noreturn]] void throw_failure(int error_class, fmt::string_view text, fmt::format_args values);

/// Throws a `failure`. It takes `values` by copy, so that the caller's can stay in registers.
template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void
refuse(int error_class, fmt::format_string<Values...> text, Values... values) {
  throw_failure(error_class, text, fmt::make_format_args(values...));
}

/// Fails the call unless `code`, which the user's function `what` has returned, is `MPI_SUCCESS`.
void check_callback(int code, const char* what);

/// The MPI error class of anything that a call can throw.
int class_of(const std::exception& thrown) noexcept;

} // namespace troupe::mpi
