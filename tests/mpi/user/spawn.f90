! Spawns itself with arguments, and survives the end of what it has spawned.
program spawning
  use mpi
  use mpi_ext
  implicit none
  character(len=1000) :: self(2)
  character(len=12) :: words(2, 3), word
  integer :: sides, left, flag, rank, programs, ierror

  call MPI_Init(ierror)
  call MPI_Comm_get_parent(sides, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  flag = 1
  if (sides /= MPI_COMM_NULL) then
    call get_command_argument(1, word)
    if (command_argument_count() /= 2 - rank .or. word /= merge('a b', 'c  ', rank == 0)) flag = 0
    call MPIX_Comm_agree(sides, flag, ierror)
    stop
  end if
  call get_command_argument(0, self(1))
  self(2) = self(1)
  words = ' '
  words(1, 1:2) = [' a b', 'more']
  words(2, 1) = 'c'
  ! Only the root's count and strings mean anything.
  programs = merge(2, huge(programs), rank == 0)
  call MPI_Comm_spawn_multiple(programs, self, words, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                               MPI_COMM_WORLD, sides, MPI_ERRCODES_IGNORE, ierror)
  call MPI_Comm_set_errhandler(sides, MPI_ERRORS_RETURN, ierror)
  call MPIX_Comm_agree(sides, flag, ierror)
  call MPI_Barrier(sides, ierror)
  if (flag /= 1 .or. ierror /= MPIX_ERR_PROC_FAILED) error stop 'wrong'
  call MPIX_Comm_shrink(sides, left, ierror)
  if (left == MPI_COMM_NULL .and. rank == 0) print '(a)', 'right'
  call MPI_Finalize(ierror)
end program
