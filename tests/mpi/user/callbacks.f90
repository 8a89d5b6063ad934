! An operator, an attribute, logicals and an error code, through the module mpi.
program callbacks
  use mpi
  implicit none
  external :: add_up
  integer :: rank, ranks, op, key, twin, total, code, error_class, e
  integer(MPI_ADDRESS_KIND) :: value
  logical :: flag

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Op_create(add_up, .true., op, e)
  call MPI_Allreduce(2, total, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
  if (total /= 2 * ranks) stop 1
  call MPI_Allreduce(rank == 1, flag, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, e)
  if (.not. flag) stop 2

  value = 2_MPI_ADDRESS_KIND**40
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, value, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value + 1, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, twin, e)
  call MPI_Comm_get_attr(twin, key, value, flag, e)
  if (.not. flag .or. value /= 2_MPI_ADDRESS_KIND**40 + 1) stop 3

  call MPI_Comm_set_errhandler(twin, MPI_ERRORS_RETURN, e)
  call MPI_Recv(total, 1, MPI_INTEGER, 77, 0, twin, MPI_STATUS_IGNORE, code)
  call MPI_Error_class(code, error_class, e)
  if (error_class /= MPI_ERR_RANK) stop 4
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'right'
end program

subroutine add_up(left, right, count, datatype)
  use mpi
  implicit none
  integer :: count, datatype, left(count), right(count)
  if (datatype /= MPI_INTEGER) stop 5
  right = left + right
end subroutine
