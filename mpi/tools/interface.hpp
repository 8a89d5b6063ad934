// What the parts of the tool interface, MPI_T, have in common.
#pragma once

#include <string>
#include <vector>

#include "mpi/objects/arguments.hpp"

namespace troupe::mpi {

/// Refuses outside `MPI_T_init_thread` and its `MPI_T_finalize`.
void require_tools();

/// Refuses an `index` that is negative, or not below `count`.
std::size_t tool_index(int index, std::size_t count);

/// The index of `name` in `names`.
int index_of_name(const std::vector<std::string>& names, std::string_view name);

/// Writes what fits of `text`, and the length with its terminator. With no room, only the length.
void give_label(label to, std::string_view text);

/// A tool passes null for what it does not want to know.
template <class T>
void give_if_wanted(T* to, std::type_identity_t<T> value) {
  if (to != nullptr)
    *to = value;
}

std::vector<std::string> setting_names();
std::vector<std::string> counter_names();

// For enumerations and events, of which there are none.

template <class... Arguments>
void no_such_handle(const Arguments&... /*unused*/) {
  require_tools();
  refuse(MPI_T_ERR_INVALID_HANDLE, "there is none");
}

template <class... Arguments>
void no_such_index(int index, const Arguments&... /*unused*/) {
  tool_index(index, 0);
}

/// What an `MPI_T` call returns for `thrown`. That interface has its own class for a bad argument.
inline int tool_class_of(const std::exception& thrown) noexcept {
  const int its_class = class_of(thrown);
  return its_class == MPI_ERR_ARG ? MPI_T_ERR_INVALID : its_class;
}

} // namespace troupe::mpi
