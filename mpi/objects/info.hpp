#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "mpi/objects/object.hpp"

namespace troupe::mpi {

/// Keys and their values, in the order in which they were first set.
struct hints {
  std::optional<std::string> value_of(std::string_view key) const;
  void set(std::string_view key, std::string_view value);

  /// Takes from `given` the values of the keys that are in `entries` already.
  void update(const hints& given);

  std::vector<std::pair<std::string, std::string>> entries;
};

struct info : object {
  static constexpr handle_kind kind{MPI_INFO_NULL, MPI_ERR_INFO, "info"};

  explicit info(hints initial = {}) noexcept : values{std::move(initial)} {}

  hints values; ///< Under `objects_mutex`.
};

/// A copy, which is empty for `MPI_INFO_NULL`.
hints hints_of(MPI_Info handle);

/// A new info for the user.
MPI_Info hand_out(const hints& values);

} // namespace troupe::mpi
