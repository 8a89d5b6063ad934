// The functions by which MPICH's bindings for other languages reach its library. Our own Fortran
// bindings use them too. Their names are part of the ABI.
#pragma once

#include <mpi.h>

#include "mpi/objects/attributes.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void MPII_Keyval_set_proxy(int key, troupe::mpi::attribute_key::copy_proxy* copy,
                           troupe::mpi::attribute_key::delete_proxy* erase);

int MPII_Comm_set_attr(MPI_Comm holder, int key, void* value, troupe::mpi::value_form form);
int MPII_Type_set_attr(MPI_Datatype holder, int key, void* value, troupe::mpi::value_form form);
int MPII_Win_set_attr(MPI_Win holder, int key, void* value, troupe::mpi::value_form form);

int MPII_Comm_get_attr(MPI_Comm holder, int key, void* result, int* flag,
                       troupe::mpi::value_form form);
int MPII_Type_get_attr(MPI_Datatype holder, int key, void* result, int* flag,
                       troupe::mpi::value_form form);
int MPII_Win_get_attr(MPI_Win holder, int key, void* result, int* flag,
                      troupe::mpi::value_form form);
}
// NOLINTEND(readability-identifier-naming)
