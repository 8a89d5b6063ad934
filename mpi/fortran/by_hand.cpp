#include "mpi/fortran/by_hand.hpp"

#include <bit>
#include <memory>

#include "mpi/fortran/arguments.hpp"
#include "mpi/mpich_hooks.hpp"

namespace troupe::mpi::fortran {
namespace {

/// A procedure of Fortran's, which takes every argument by its address.
using procedure = void (*)();

template <class Function>
procedure procedure_of(Function* function) noexcept {
  return reinterpret_cast<procedure>(function);
}

/// Returns the procedure's last argument, which is its error code.
template <class... Arguments>
int call(procedure called, Arguments*... arguments) {
  MPI_Fint code = MPI_SUCCESS;
  reinterpret_cast<void (*)(Arguments * ..., MPI_Fint*)>(called)(arguments..., &code);
  return code;
}

// MPI-1's attributes are default integers, and the others have the size of an address.

template <class Integer>
void* word_at(const void* integer) noexcept {
  return std::bit_cast<void*>(MPI_Aint{*static_cast<const Integer*>(integer)});
}

template <class Integer>
Integer integer_in(void* word) noexcept {
  return static_cast<Integer>(std::bit_cast<MPI_Aint>(word));
}

template <class Integer>
int copy_attribute(MPI_Copy_function* function, int holder, int key, void* state,
                   value_form /*form*/, void* value, void** copy, int* flag) {
  auto extra = integer_in<Integer>(state);
  auto old = integer_in<Integer>(value);
  Integer made = 0;
  const int code = call(procedure_of(function), &holder, &key, &extra, &old, &made, flag);
  *copy = word_at<Integer>(&made);
  return code;
}

template <class Integer>
int erase_attribute(MPI_Delete_function* function, int holder, int key, value_form /*form*/,
                    void* value, void* state) {
  auto extra = integer_in<Integer>(state);
  auto old = integer_in<Integer>(value);
  return call(procedure_of(function), &holder, &key, &old, &extra);
}

template <class Integer>
int make_key(decltype(MPI_Comm_create_keyval) create, MPI_Copy_function* copy,
             MPI_Delete_function* erase, int* key, void* state) {
  const int code = create(copy, erase, key, word_at<Integer>(state));
  if (code == MPI_SUCCESS)
    MPII_Keyval_set_proxy(*key, copy_attribute<Integer>, erase_attribute<Integer>);
  return code;
}

/// The user's state is passed by its address, since the procedures may change it.
struct request_procedures {
  procedure query;
  procedure release;
  procedure cancel;
  void* state;
};

struct representation_procedures {
  procedure read;
  procedure write;
  procedure extent;
  MPI_Aint state;
};

template <procedure representation_procedures::*Which>
int convert(void* memory, MPI_Datatype type, int count, void* stored, MPI_Offset position,
            void* kept) {
  auto& its = *static_cast<representation_procedures*>(kept);
  return call(its.*Which, memory, &type, &count, stored, &position, &its.state);
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// Compilers align common blocks to this.
alignas(32) troupe_mpi_first_block mpipriv1_;
alignas(32) troupe_mpi_second_block mpipriv2_;
alignas(32) std::array<char, 2> mpiprivc_;
alignas(32) MPI_Fint mpifcmb5_;
alignas(32) MPI_Fint mpifcmb9_;

// The predefined procedures.

void mpi_dup_fn_(int* /*holder*/, int* /*key*/, void* /*state*/, const MPI_Fint* in, MPI_Fint* out,
                 int* flag, int* code) {
  *out = *in;
  *flag = 1;
  *code = MPI_SUCCESS;
}

void mpi_comm_dup_fn_(int* /*holder*/, int* /*key*/, void* /*state*/, const MPI_Aint* in,
                      MPI_Aint* out, int* flag, int* code) {
  *out = *in;
  *flag = 1;
  *code = MPI_SUCCESS;
}

void mpi_null_copy_fn_(int* /*holder*/, int* /*key*/, void* /*state*/, void* /*in*/, void* /*out*/,
                       int* flag, int* code) {
  *flag = 0;
  *code = MPI_SUCCESS;
}

void mpi_null_delete_fn_(int* /*holder*/, int* /*key*/, void* /*value*/, void* /*state*/,
                         int* code) {
  *code = MPI_SUCCESS;
}

/// Only its address matters.
void mpi_conversion_fn_null_() {}

/// The caller's compiler must assume that this reads and changes the buffer.
void mpi_f_sync_reg_(void* /*buffer*/) {}

[[gnu::alias("mpi_comm_dup_fn_")]] decltype(mpi_comm_dup_fn_) mpi_type_dup_fn_;
[[gnu::alias("mpi_comm_dup_fn_")]] decltype(mpi_comm_dup_fn_) mpi_win_dup_fn_;
[[gnu::alias("mpi_null_copy_fn_")]] decltype(mpi_null_copy_fn_) mpi_comm_null_copy_fn_;
[[gnu::alias("mpi_null_copy_fn_")]] decltype(mpi_null_copy_fn_) mpi_type_null_copy_fn_;
[[gnu::alias("mpi_null_copy_fn_")]] decltype(mpi_null_copy_fn_) mpi_win_null_copy_fn_;
[[gnu::alias("mpi_null_delete_fn_")]] decltype(mpi_null_delete_fn_) mpi_comm_null_delete_fn_;
[[gnu::alias("mpi_null_delete_fn_")]] decltype(mpi_null_delete_fn_) mpi_type_null_delete_fn_;
[[gnu::alias("mpi_null_delete_fn_")]] decltype(mpi_null_delete_fn_) mpi_win_null_delete_fn_;

/// `MPI_Sizeof` of the module. A C descriptor starts with an address and the size of an element.
void troupe_mpi_sizeof(const std::size_t* descriptor, MPI_Fint* size, MPI_Fint* code) {
  *size = static_cast<MPI_Fint>(descriptor[1]);
  *code = MPI_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming)

namespace {

[[gnu::constructor]] void publish_ignored_statuses() {
  MPI_F_STATUS_IGNORE = &mpipriv1_.status_ignore.count_lo;
  MPI_F_STATUSES_IGNORE = &mpipriv2_.statuses_ignore.count_lo;
}

} // namespace

namespace by_hand {

int comm_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state) {
  return make_key<MPI_Aint>(MPI_Comm_create_keyval, copy, erase, key, state);
}

int type_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state) {
  return make_key<MPI_Aint>(MPI_Type_create_keyval, copy, erase, key, state);
}

int win_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state) {
  return make_key<MPI_Aint>(MPI_Win_create_keyval, copy, erase, key, state);
}

int keyval_create(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state) {
  return make_key<MPI_Fint>(MPI_Keyval_create, copy, erase, key, state);
}

int comm_set_attr(MPI_Comm holder, int key, void* value) {
  return MPII_Comm_set_attr(holder, key, word_at<MPI_Aint>(value), value_form::address);
}

int type_set_attr(MPI_Datatype holder, int key, void* value) {
  return MPII_Type_set_attr(holder, key, word_at<MPI_Aint>(value), value_form::address);
}

int win_set_attr(MPI_Win holder, int key, void* value) {
  return MPII_Win_set_attr(holder, key, word_at<MPI_Aint>(value), value_form::address);
}

int attr_put(MPI_Comm holder, int key, void* value) {
  return MPII_Comm_set_attr(holder, key, word_at<MPI_Fint>(value), value_form::integer);
}

int comm_get_attr(MPI_Comm holder, int key, void* value, int* flag) {
  return MPII_Comm_get_attr(holder, key, value, flag, value_form::address);
}

int type_get_attr(MPI_Datatype holder, int key, void* value, int* flag) {
  return MPII_Type_get_attr(holder, key, value, flag, value_form::address);
}

int win_get_attr(MPI_Win holder, int key, void* value, int* flag) {
  return MPII_Win_get_attr(holder, key, value, flag, value_form::address);
}

int attr_get(MPI_Comm holder, int key, void* value, int* flag) {
  return MPII_Comm_get_attr(holder, key, address_out{static_cast<MPI_Fint*>(value)}, flag,
                            value_form::integer);
}

int grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* release,
                   MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* made) {
  return MPI_Grequest_start(
      [](void* kept, MPI_Status* status) {
        const auto& its = *static_cast<request_procedures*>(kept);
        return call(its.query, its.state, status);
      },
      [](void* kept) {
        const std::unique_ptr<request_procedures> its{static_cast<request_procedures*>(kept)};
        return call(its->release, its->state);
      },
      [](void* kept, int is_complete) {
        const auto& its = *static_cast<request_procedures*>(kept);
        return call(its.cancel, its.state, &is_complete);
      },
      new request_procedures{procedure_of(query), procedure_of(release), procedure_of(cancel),
                             state},
      made);
}

int register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                     MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                     void* state) {
  // A representation stays for good.
  auto* const kept =
      new representation_procedures{procedure_of(read), procedure_of(write), procedure_of(extent),
                                    *static_cast<MPI_Aint*>(state)};
  return MPI_Register_datarep(
      name,
      kept->read != mpi_conversion_fn_null_ ? convert<&representation_procedures::read> : nullptr,
      kept->write != mpi_conversion_fn_null_ ? convert<&representation_procedures::write> : nullptr,
      [](MPI_Datatype type, MPI_Aint* bytes, void* its) {
        auto& procedures = *static_cast<representation_procedures*>(its);
        return call(procedures.extent, &type, bytes, &procedures.state);
      },
      kept);
}

int buffer_detach(void* /*ignored*/, int* size) {
  void* address = nullptr;
  return MPI_Buffer_detach(&address, size);
}

int comm_detach_buffer(MPI_Comm ranks, void* /*ignored*/, int* size) {
  void* address = nullptr;
  return MPI_Comm_detach_buffer(ranks, &address, size);
}

void pcontrol(int level) {
  MPI_Pcontrol(level);
}

} // namespace by_hand
} // namespace troupe::mpi::fortran
