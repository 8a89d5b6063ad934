// What MPICH's ABI has besides the functions of the table: variables, hooks and small extensions.

#include <troupe/version.hpp>

#include "mpi/bindings.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/mpich_hooks.hpp"

namespace {

using namespace troupe::mpi;

template <class Call>
int guarded(const char* name, int owner, Call call) {
  try {
    call();
    return MPI_SUCCESS;
  } catch (const std::exception& thrown) {
    return report(thrown, name, owner);
  }
}

template <class Holder>
int set_in_form(const char* name, int holder, int key, void* value, value_form form) {
  return guarded(name, holder, [&] { set_attribute(find<Holder>(holder), key, value, form); });
}

template <class Holder>
int get_in_form(const char* name, int holder, int key, void* result, int* flag, value_form form) {
  return guarded(name, holder, [&] {
    get_attribute(find<Holder>(holder), key, result, converted<bool>{flag, "flag"}, form);
  });
}

// Only their addresses matter.
int unweighted;
int no_weights;

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int* const MPI_UNWEIGHTED = &unweighted;
int* const MPI_WEIGHTS_EMPTY = &no_weights;
MPIR_T_pvar_handle_s* const MPI_T_PVAR_ALL_HANDLES =
    reinterpret_cast<MPIR_T_pvar_handle_s*>(&unweighted);

// The Fortran library sets these two when it is loaded.
MPI_Fint* MPI_F_STATUS_IGNORE;
MPI_Fint* MPI_F_STATUSES_IGNORE;

MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
MPI_F08_status* MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status* MPI_F08_STATUSES_IGNORE = &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
int MPIR_F08_MPI_IN_PLACE;
int MPIR_F08_MPI_BOTTOM;
int* MPIR_C_MPI_UNWEIGHTED;
int* MPIR_C_MPI_WEIGHTS_EMPTY;
int MPIR_fortran_false = 0;
int MPIR_fortran_true = 1;

// NOLINTBEGIN(modernize-avoid-c-arrays): MPICH's mpichversion prints these.
extern const char MPII_Version_string[] = "Troupe " TROUPE_VERSION;
extern const char MPII_Version_ABI[] = "12";
extern const char MPII_Version_device[] = "troupe";
extern const char MPII_Version_date[] = "";
extern const char MPII_Version_configure[] = "";
extern const char MPII_Version_custom[] = "";
extern const char MPII_Version_CC[] = "";
extern const char MPII_Version_CXX[] = "";
extern const char MPII_Version_F77[] = "";
extern const char MPII_Version_FC[] = "";
// NOLINTEND(modernize-avoid-c-arrays)

int MPIR_Dup_fn(int /*object*/, int /*keyval*/, void* /*extra_state*/, void* in, void* out,
                int* flag) {
  *static_cast<void**>(out) = in;
  *flag = 1;
  return MPI_SUCCESS;
}

void MPII_Keyval_set_proxy(int key, attribute_key::copy_proxy* copy,
                           attribute_key::delete_proxy* erase) {
  if (auto* const found = try_find<attribute_key>(key)) {
    found->copy_through = copy;
    found->erase_through = erase;
  }
}

void MPII_Op_set_cxx(MPI_Op handle, reduce_op::proxy* through) {
  if (auto* const found = try_find<reduce_op>(handle))
    found->through = through;
}

void MPII_Errhandler_set_cxx(MPI_Errhandler handle, error_handler::proxy* through) {
  if (auto* const found = try_find<error_handler>(handle))
    found->through = through;
}

int MPII_Comm_set_attr(MPI_Comm holder, int key, void* value, value_form form) {
  return set_in_form<communicator>("MPI_Comm_set_attr", holder, key, value, form);
}

int MPII_Type_set_attr(MPI_Datatype holder, int key, void* value, value_form form) {
  return set_in_form<datatype>("MPI_Type_set_attr", holder, key, value, form);
}

int MPII_Win_set_attr(MPI_Win holder, int key, void* value, value_form form) {
  return set_in_form<window>("MPI_Win_set_attr", holder, key, value, form);
}

int MPII_Comm_get_attr(MPI_Comm holder, int key, void* result, int* flag, value_form form) {
  return get_in_form<communicator>("MPI_Comm_get_attr", holder, key, result, flag, form);
}

int MPII_Type_get_attr(MPI_Datatype holder, int key, void* result, int* flag, value_form form) {
  return get_in_form<datatype>("MPI_Type_get_attr", holder, key, result, flag, form);
}

int MPII_Win_get_attr(MPI_Win holder, int key, void* result, int* flag, value_form form) {
  return get_in_form<window>("MPI_Win_get_attr", holder, key, result, flag, form);
}

// MPI 4.1 has these three under other names.

int MPIX_Delete_error_class(int error_class) {
  return PMPI_Remove_error_class(error_class);
}

int MPIX_Delete_error_code(int code) {
  return PMPI_Remove_error_code(code);
}

int MPIX_Delete_error_string(int code) {
  return PMPI_Remove_error_string(code);
}

// Programs call these to ask whether they may pass a GPU's memory.

int MPIX_Query_cuda_support() {
  return troupe::mpi::takes_device_pointers() ? 1 : 0;
}

int MPIX_Query_ze_support() {
  return 0;
}

int MPIX_GPU_query_support(int runtime, int* is_supported) {
  constexpr int level_zero = 1;
  *is_supported = runtime != level_zero ? MPIX_Query_cuda_support() : 0;
  return MPI_SUCCESS;
}

[[gnu::alias("MPIX_Query_cuda_support")]] int MPIX_Query_hip_support();
[[gnu::alias("MPIX_Query_cuda_support")]] int PMPIX_Query_cuda_support();
[[gnu::alias("MPIX_Query_cuda_support")]] int PMPIX_Query_hip_support();
[[gnu::alias("MPIX_Query_ze_support")]] int PMPIX_Query_ze_support();
[[gnu::alias("MPIX_GPU_query_support")]] int PMPIX_GPU_query_support(int, int*);
[[gnu::alias("MPIX_Delete_error_class")]] int PMPIX_Delete_error_class(int);
[[gnu::alias("MPIX_Delete_error_code")]] int PMPIX_Delete_error_code(int);
[[gnu::alias("MPIX_Delete_error_string")]] int PMPIX_Delete_error_string(int);
}
// NOLINTEND(readability-identifier-naming)
