#pragma once

#include "mpi/objects/object.hpp"

namespace troupe::mpi {

struct error_handler : object {
  static constexpr handle_kind kind{MPI_ERRHANDLER_NULL, MPI_ERR_ARG, "error handler"};

  /// MPICH's C++ bindings call their handlers through this.
  using proxy = void(int holder, int* handle, int* code, void (*function)());

  unsigned owner_kind = 0; ///< 0 for a predefined handler, which suits every kind of object.
  void (*function)() = nullptr;
  proxy* through = nullptr;
};

/// A communicator, a window, a file or a session.
struct error_owner {
  explicit error_owner(int null_handle) noexcept : owner_kind{kind_in(null_handle)} {}
  virtual ~error_owner() = default;

  /// Sees each failure before the handler does, and may replace it, as a revocation does a loss.
  virtual void note(failure& /*thrown*/) {}

  /// Takes the handler of `parent`.
  void inherit_handler(const error_owner& parent);

  unsigned owner_kind;
  std::shared_ptr<error_handler> handler; ///< Under `objects_mutex`. Null for the kind's default.
};

/// Files have integer handles too. An `MPI_File` is such a handle cast to a pointer.
inline constexpr int null_file_handle = 0x10000000;

inline int handle_of_file(MPI_File file) noexcept {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(file));
}

inline MPI_File file_of_handle(int handle) noexcept {
  return std::bit_cast<MPI_File>(std::uintptr_t{static_cast<unsigned>(handle)});
}

inline int owner_of_file(MPI_File file) noexcept {
  return kind_in(handle_of_file(file)) == kind_in(null_file_handle) ? handle_of_file(file)
                                                                    : null_file_handle;
}

/// The open `file`; or for `MPI_FILE_NULL`, the owner of the handler that new files inherit.
error_owner& file_or_default(MPI_File file);

/// The handler that mpiexec or a spawn has asked for. The predefined communicators start with it,
/// and it takes the errors that belong to no object while they do not exist.
error_handler& initial_error_handler();

void set_error_handler(error_owner& owner, error_handler& handler);
void get_error_handler(error_owner& owner, MPI_Errhandler& handler);
void call_error_handler(error_owner& owner, int code);

/// The code with which `call` fails, once the failure's owner has noted it.
int noted_code(failure thrown, const char* call);

/// Raises the failure of `call`, and returns its code. `owner` is the handle of an object that has
/// an error handler, or of a handler. Otherwise the error goes to `MPI_COMM_SELF` or
/// `MPI_COMM_WORLD`.
[[gnu::cold]] int report(const std::exception& thrown, const char* call, int owner);
int report_unsupported(const char* call, int owner);

} // namespace troupe::mpi
