#include "mpi/environment/error_handlers.hpp"

#include <strings.h>

#include "implementations.hpp"
#include "mpi/environment/error_codes.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/processes/starting.hpp"

namespace troupe::mpi {
namespace {

/// The handler of MPICH's C++ bindings, which throw when a call returns an error.
constexpr MPI_Errhandler errors_throw = MPI_ERRORS_RETURN + 1;

[[gnu::constructor]] void predefine_handlers() {
  for (const int handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, errors_throw, MPI_ERRORS_ABORT})
    predefine(std::make_shared<error_handler>(), handle);
}

error_owner& default_file() {
  static error_owner& owner = *new error_owner{null_file_handle};
  return owner;
}

error_owner* owner_named(int handle) noexcept {
  return dynamic_cast<error_owner*>(handle_tables[kind_in(handle)].find(handle));
}

std::shared_ptr<error_handler> handler_of(const error_owner& owner) {
  const std::lock_guard lock{objects_mutex()};
  if (owner.handler != nullptr)
    return owner.handler;
  return share(find<error_handler>(
      owner.owner_kind == kind_in(null_file_handle) ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
}

/// MPI 3 raises errors that belong to no object on `MPI_COMM_WORLD`, and MPI 4 on `MPI_COMM_SELF`.
error_owner* owner_of_last_resort() {
  const std::lock_guard lock{objects_mutex()};
  error_owner* const self = owner_named(MPI_COMM_SELF);
  return self != nullptr && self->handler != nullptr ? self : owner_named(MPI_COMM_WORLD);
}

/// As in MPICH, a handler may change the code that the call returns.
void invoke(const error_handler& handler, int handle, int& code, const std::string& sentence = {}) {
  if (handler.handle == MPI_ERRORS_ARE_FATAL || handler.handle == MPI_ERRORS_ABORT)
    end_by_error(sentence.empty() ? describe_code(code) : sentence, class_of_code(code));
  const bool is_file = handler.owner_kind == kind_in(null_file_handle);
  if (handler.through != nullptr) {
    const int holder = handler.owner_kind == kind_in(MPI_WIN_NULL) ? 2 : static_cast<int>(is_file);
    MPI_File wide = file_of_handle(handle);
    handler.through(holder, is_file ? reinterpret_cast<int*>(&wide) : &handle, &code,
                    handler.function);
  } else if (MPI_File file = file_of_handle(handle); is_file) {
    reinterpret_cast<MPI_File_errhandler_function*>(handler.function)(&file, &code);
  } else if (handler.function != nullptr) {
    reinterpret_cast<MPI_Comm_errhandler_function*>(handler.function)(&handle, &code);
  }
}

void raise_on_owner(error_owner& owner, int& code, const std::string& sentence = {}) {
  const auto* const named = dynamic_cast<const object*>(&owner);
  invoke(*handler_of(owner), named != nullptr ? named->handle : 0, code, sentence);
}

int raise_on_handle(int handle, int code, const std::string& sentence = {}) {
  if (const auto* const itself = try_find<error_handler>(handle)) {
    invoke(*itself, static_cast<int>(itself->owner_kind << index_bits), code, sentence);
    return code;
  }
  error_owner* owner = owner_named(handle);
  if (owner == nullptr)
    owner = kind_in(handle) == kind_in(null_file_handle) ? &default_file() : owner_of_last_resort();
  if (owner != nullptr)
    raise_on_owner(*owner, code, sentence);
  else
    invoke(initial_error_handler(), 0, code, sentence);
  return code;
}

template <class Function>
MPI_Errhandler make_handler(int null_owner, Function* function) {
  const auto made = make<error_handler>();
  made->owner_kind = kind_in(null_owner);
  made->function = reinterpret_cast<void (*)()>(&out(function, "the function"));
  return hand_out(*made);
}

} // namespace

void error_owner::inherit_handler(const error_owner& parent) {
  const std::lock_guard lock{objects_mutex()};
  handler = parent.handler;
}

error_owner& file_or_default(MPI_File file) {
  error_owner* const found = file == nullptr ? &default_file() : owner_named(owner_of_file(file));
  if (found == nullptr)
    refuse_handle({0, MPI_ERR_FILE, "file"}, handle_of_file(file));
  return *found;
}

error_handler& initial_error_handler() {
  const char* const asked = std::getenv(initial_handler_variable);
  const bool returns = asked != nullptr && ::strcasecmp(asked, "mpi_errors_return") == 0;
  return find<error_handler>(returns ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
}

void set_error_handler(error_owner& owner, error_handler& handler) {
  if (handler.owner_kind != 0 && handler.owner_kind != owner.owner_kind)
    refuse(MPI_ERR_ARG, "the error handler was made for another kind of object");
  const std::lock_guard lock{objects_mutex()};
  owner.handler = share(handler);
}

void get_error_handler(error_owner& owner, MPI_Errhandler& handler) {
  handler = hand_out(*handler_of(owner));
}

void call_error_handler(error_owner& owner, int code) {
  raise_on_owner(owner, code);
}

int noted_code(failure thrown, const char* call) {
  if (error_owner* const owner = owner_named(thrown.owner))
    owner->note(thrown);
  return code_for(thrown, call);
}

int report(const std::exception& thrown, const char* call, int owner) {
  const failure own = failure_of(thrown, owner);
  const int code = noted_code(own, call);
  if (own.first_code == 0)
    return raise_on_handle(own.owner, code,
                           own.is_from_callback ? fmt::format("{}: {}", call, own.what()) : "");
  raise_on_handle(own.owner, own.first_code, fmt::format("{}: {}", call, own.what()));
  return code;
}

int report_unsupported(const char* call, int owner) {
  return raise_on_handle(owner, MPI_ERR_UNSUPPORTED_OPERATION,
                         fmt::format("{}: {}", call, describe_code(MPI_ERR_UNSUPPORTED_OPERATION)));
}

void comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler& made) {
  made = make_handler(MPI_COMM_NULL, function);
}

void win_create_errhandler(MPI_Win_errhandler_function* function, MPI_Errhandler& made) {
  made = make_handler(MPI_WIN_NULL, function);
}

void file_create_errhandler(MPI_File_errhandler_function* function, MPI_Errhandler& made) {
  made = make_handler(null_file_handle, function);
}

void session_create_errhandler(MPI_Session_errhandler_function* function, MPI_Errhandler& made) {
  made = make_handler(MPI_SESSION_NULL, function);
}

/// A predefined handler may be freed, since `MPI_Comm_get_errhandler` returns those too.
void errhandler_free(MPI_Errhandler& handle) {
  if (find<error_handler>(handle).is_predefined)
    handle = MPI_ERRHANDLER_NULL;
  else
    free_handle<error_handler>(handle);
}

} // namespace troupe::mpi
