# Tests of the MPI library, through <mpi.h> and the programs in build/mpi/bin.

set(home ${PROJECT_BINARY_DIR}/mpi)
# The user's own calibration would move thresholds.
set(environment TROUPE_PROFILE=none TROUPE_INTERFACE=lo MPI_HOME=${home} PROGRAMS=${CMAKE_CURRENT_BINARY_DIR}
  CMAKE=${CMAKE_COMMAND})
# Under the loader's auditor, which mpiexec uses, LeakSanitizer may misread where a thread's storage
# is, and crash.
list(APPEND environment ASAN_OPTIONS=handle_sigill=1:quarantine_size_mb=64:intercept_tls_get_addr=0)
if(TROUPE_SANITIZE)
  list(APPEND environment RUNS=4)
endif()
add_compile_options(-O0)
include_directories(${PROJECT_SOURCE_DIR})

function(add_mpi_test name)
  add_test(NAME "MPI: ${name}" COMMAND ${ARGN})
  set_tests_properties("MPI: ${name}" PROPERTIES ${common_properties} LABELS mpi ENVIRONMENT "${environment}")
endfunction()

# Runs the cases of NAME_test.cpp in a job, with any further flags of mpiexec.
function(add_mpi_suite name ranks)
  string(JOIN " " title ${name} "with -n" ${ranks} ${ARGN})
  add_mpi_test("${title}" mpiexec -n ${ranks} ${ARGN} $<TARGET_FILE:mpi_tests> --source-file=*/${name}_test.cpp)
endfunction()

# Runs each case of NAME_test.cpp as a job of its own, on each of `drivers`.
function(add_mpi_cases name ranks)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}_test.cpp)
  file(STRINGS ${name}_test.cpp lines REGEX "^TEST_CASE")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^TEST_CASE.\"(.*)\".*" "\\1" title "${line}")
    string(REPLACE , ? pattern "${title}")
    foreach(driver IN LISTS drivers)
      add_mpi_test("${title} (${driver})" mpiexec -n ${ranks} ${ARGN} -genv TROUPE_DRIVERS=${driver}
        -genv ONE_THREAD=1 $<TARGET_FILE:mpi_tests> "--test-case=${pattern}")
    endforeach()
  endforeach()
endfunction()

# Each quoted label of the script's case statement is a test.
# Any further arguments become their CTest labels.
function(add_mpi_script script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} labels REGEX "^  \".*\"\\)$")
  foreach(label IN LISTS labels)
    string(REGEX REPLACE "^  \"(.*)\"\\)$" "\\1" name "${label}")
    add_mpi_test("${name}" ${CMAKE_CURRENT_SOURCE_DIR}/${script} "${name}")
    set_property(TEST "MPI: ${name}" APPEND PROPERTY LABELS ${ARGN})
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(mpi_tests ${sources} support/main.cpp)
target_link_libraries(mpi_tests PRIVATE troupe::mpi doctest::doctest)
target_compile_definitions(mpi_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_target_properties(mpi_tests PROPERTIES UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 16)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(mpi_rank programs/rank.cpp)
target_link_libraries(mpi_rank PRIVATE troupe::mpi)
add_executable(mpi_chaos programs/chaos.cpp)
target_link_libraries(mpi_chaos PRIVATE troupe::mpi)
add_dependencies(mpi_tests mpiexec mpi_rank mpi_chaos)

foreach(suite point_to_point collectives one_sided)
  add_mpi_suite(${suite} 1)
  add_mpi_suite(${suite} 4)
  add_mpi_suite(${suite} 3 -genv TROUPE_DRIVERS=tcp)
endforeach()
foreach(suite beside_troupe communicators files topologies)
  add_mpi_suite(${suite} 3)
endforeach()
foreach(suite attributes datatypes environment errors tools)
  add_mpi_suite(${suite} 2)
endforeach()
add_mpi_test("point_to_point without threads" mpiexec -n 3 -genv ONE_THREAD=1 $<TARGET_FILE:mpi_tests>
  --source-file=*/point_to_point_test.cpp,*/errors_test.cpp --test-case-exclude=*thread*)
add_dependencies(mpi_tests preloaded_gpu)
set(with_a_device env LD_PRELOAD=$<TARGET_FILE:preloaded_gpu> $<TARGET_FILE:mpi_tests>)
add_mpi_test("devices" mpiexec -n 3 ${with_a_device} --source-file=*/devices_test.cpp)
add_mpi_test("devices over TCP" mpiexec -n 2 -genv TROUPE_DRIVERS=tcp ${with_a_device}
  --source-file=*/devices_test.cpp)
add_mpi_test("host memory, in a program with a GPU" mpiexec -n 2 ${with_a_device}
  --source-file=*/point_to_point_test.cpp,*/collectives_test.cpp,*/one_sided_test.cpp)
if(CUDAToolkit_FOUND)
  add_library(cuda_memory MODULE ../gpu/cuda_memory.cpp)
  target_link_libraries(cuda_memory PRIVATE CUDA::cudart)
  add_dependencies(mpi_tests cuda_memory)
  foreach(driver shm tcp)
    add_mpi_test("devices, on a GPU (${driver})" ${PROJECT_SOURCE_DIR}/tests/gpu/if-present
      $<TARGET_FILE:mpiexec> -n 3 -genv TROUPE_DRIVERS=${driver} env LD_PRELOAD=$<TARGET_FILE:cuda_memory>
      $<TARGET_FILE:mpi_tests> --source-file=*/devices_test.cpp)
  endforeach()
endif()
set(drivers shm tcp)
if(TROUPE_SANITIZE)
  set(drivers shm)
endif()
add_mpi_cases(faults 4 --keep-going)
add_mpi_cases(processes 3)
add_mpi_script(survival long)
add_mpi_script(jobs)
add_mpi_script(launcher)

# A sanitizer hides the heap from mallinfo2, and programs that were built without one cannot load a
# library that has one.
if(TROUPE_SANITIZE)
  return()
endif()

# Operations that pass between the program's thread and the progress thread fill their free lists,
# by up to some megabytes, which would hide a leak.
add_mpi_suite(memory 2 -genv TROUPE_TAKEOVER_TIME=1s)

# These are built for MPICH, and know nothing of Troupe. Their tests skip if they are missing.
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
pkg_check_modules(hdf5_mpich QUIET IMPORTED_TARGET hdf5-mpich)
if(mpich_FOUND)
  add_executable(print_datatypes programs/print_datatypes.cpp)
  target_link_libraries(print_datatypes PRIVATE PkgConfig::mpich)
  target_compile_definitions(print_datatypes PRIVATE MPICH_SKIP_MPICXX)
  cmake_path(GET pkgcfg_lib_mpich_mpich PARENT_PATH mpich_folder)
  target_link_options(print_datatypes PRIVATE LINKER:-z,now,--disable-new-dtags,-rpath,${mpich_folder})
  add_dependencies(mpi_tests print_datatypes)
endif()
if(mpich_FOUND AND hdf5_mpich_FOUND)
  add_executable(hdf5_columns programs/hdf5_columns.cpp)
  target_link_libraries(hdf5_columns PRIVATE PkgConfig::hdf5_mpich PkgConfig::mpich)
  target_compile_definitions(hdf5_columns PRIVATE MPICH_SKIP_MPICXX)
  add_dependencies(mpi_tests hdf5_columns)
endif()
foreach(script abi compilers debian_programs)
  add_mpi_script(${script})
endforeach()
set_property(TEST "MPI: memory with -n 2 -genv TROUPE_TAKEOVER_TIME=1s"
  "MPI: an MPI program is clean under valgrind" APPEND PROPERTY LABELS long)
