#pragma once

#include <troupe/buffer.hpp>

#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {

/// A copy of the bytes of `memory`, in their order.
buffer packed(const const_layout& memory);

/// Copies the first `bytes`, which both layouts must have. Either may be on a GPU.
void copy_between(const const_layout& from, const layout& to, std::uint64_t bytes);

/// Convert whole items of `type` between their packed bytes and external32.
void to_external32(const datatype& type, std::span<const std::byte> native, std::byte* external);
void from_external32(const datatype& type, const std::byte* external, std::span<std::byte> native);

} // namespace troupe::mpi
