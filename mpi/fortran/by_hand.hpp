// The calls whose Fortran forms differ in more than their arguments' types. Each takes what the C
// function would, except that a `void*` points to Fortran's integer.
#pragma once

#include <mpi.h>

namespace troupe::mpi::fortran::by_hand {

int comm_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state);
int type_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state);
int win_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state);
int keyval_create(MPI_Copy_function* copy, MPI_Delete_function* erase, int* key, void* state);

int comm_set_attr(MPI_Comm holder, int key, void* value);
int type_set_attr(MPI_Datatype holder, int key, void* value);
int win_set_attr(MPI_Win holder, int key, void* value);
int attr_put(MPI_Comm holder, int key, void* value);

int comm_get_attr(MPI_Comm holder, int key, void* value, int* flag);
int type_get_attr(MPI_Datatype holder, int key, void* value, int* flag);
int win_get_attr(MPI_Win holder, int key, void* value, int* flag);
int attr_get(MPI_Comm holder, int key, void* value, int* flag);

int grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* release,
                   MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* made);
int register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                     MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                     void* state);

/// Fortran has no use for the address, and its argument may be too short for one.
int buffer_detach(void* ignored, int* size);
int comm_detach_buffer(MPI_Comm ranks, void* ignored, int* size);

void pcontrol(int level);

} // namespace troupe::mpi::fortran::by_hand
