! Statuses, indices from 1, strings and MPI_IN_PLACE, through mpif.h.
      program ring
      implicit none
      include 'mpif.h'
      integer rank, ranks, before, got, which, length, e
      integer requests(2), status(MPI_STATUS_SIZE)
      double precision total
      character*(MPI_MAX_OBJECT_NAME) name
      call MPI_INIT(e)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, e)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, ranks, e)
      before = mod(rank + ranks - 1, ranks)
      requests(1) = MPI_REQUEST_NULL
      call MPI_IRECV(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &               MPI_COMM_WORLD, requests(2), e)
      call MPI_SEND(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 5,
     &              MPI_COMM_WORLD, e)
      call MPI_WAITANY(2, requests, which, status, e)
      if (which .ne. 2 .or. got .ne. before) stop 1
      if (status(MPI_SOURCE) .ne. before) stop 2
      if (status(MPI_TAG) .ne. 5) stop 3
      total = 0.5d0
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION,
     &                   MPI_SUM, MPI_COMM_WORLD, e)
      if (nint(2 * total) .ne. ranks) stop 4
      call MPI_COMM_SET_NAME(MPI_COMM_WORLD, 'ring   ', e)
      call MPI_COMM_GET_NAME(MPI_COMM_WORLD, name, length, e)
      if (name .ne. 'ring' .or. length .ne. 4) stop 5
      if (MPI_WTICK() .le. 0) stop 6
      call MPI_FINALIZE(e)
      if (rank .eq. 0) print '(a)', 'right'
      end
