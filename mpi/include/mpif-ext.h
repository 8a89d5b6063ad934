! For programs that were written for Open MPI's extensions. mpif.h has
! those of fault tolerance.
