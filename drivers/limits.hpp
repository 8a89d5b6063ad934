// Running out of something is an error that names the limit.
#pragma once

#include <cstdint>
#include <string>

namespace troupe::drivers {

/// The limit that a call may have met when it has failed with `number`: " (ulimit -n is 64)".
/// Empty if the error points to none.
std::string limit_behind(int number);

/// Throws `std::system_error` with `what` if a file may not grow to `bytes`. The kernel would raise
/// SIGXFSZ, which ends the process.
void require_file_size(std::uint64_t bytes, const char* what);

/// Throws `std::system_error` unless `count` more threads can be started now. CAF ends the process
/// if one of its own cannot.
void require_threads(int count);

/// Raises the soft limit on descriptors, if a job of so many `ranks` could meet it. A smaller job
/// keeps the limit, since a program that uses `select` counts on the default.
void allow_descriptors_for(int ranks) noexcept;

/// Opens /dev/null in place of a standard stream that is closed. Otherwise a descriptor of ours or
/// of a library would take its number, and get what the program prints.
void fill_standard_streams();

} // namespace troupe::drivers
