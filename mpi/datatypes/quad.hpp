#pragma once

namespace troupe::mpi {

// IEEE's number of 128 bits: Fortran's REAL*16, and a `long double` in external32.
#ifdef __SIZEOF_FLOAT128__
using quad = __float128;
#else
using quad = long double;
#endif

} // namespace troupe::mpi
