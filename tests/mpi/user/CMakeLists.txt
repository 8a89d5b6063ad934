cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)

find_package(MPI REQUIRED)
add_executable(sum sum.c)
target_link_libraries(sum PRIVATE MPI::MPI_C)
add_custom_target(run ALL COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:sum> > said)
