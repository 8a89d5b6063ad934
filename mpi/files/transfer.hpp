// Moves the bytes of a view's stream between memory and a file.
#pragma once

#include "mpi/files/open_file.hpp"

namespace troupe::mpi {

/// Writes all of `bytes` at `offset`. Returns the system's error, or 0.
int write_fully(const open_file& to, std::int64_t offset,
                std::span<const std::byte> bytes) noexcept;

/// Fills `memory` from the stream's byte `first` on. Returns how much there was before the file's
/// end.
std::uint64_t read_stream(open_file& from, std::int64_t first, const layout& memory);

void write_stream(open_file& to, std::int64_t first, const layout& memory);

/// A collective `write_stream`. Where the ranks' bytes are finely interleaved, they first exchange
/// them, so that each writes whole stripes.
void write_stream_together(open_file& to, std::int64_t first, const layout& memory);

} // namespace troupe::mpi
