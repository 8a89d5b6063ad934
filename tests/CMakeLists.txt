# These tests and benchmarks want Open MPI. Where MPICH is installed too, Debian's plain names may
# lead to either.
find_program(MPI_CXX_COMPILER mpicxx.openmpi)
find_program(MPIEXEC_EXECUTABLE mpiexec.openmpi)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
find_package(doctest REQUIRED)
find_package(PNG REQUIRED)
include("${doctest_DIR}/doctest.cmake")

add_executable(test_rank jobs/rank.cpp)
target_link_libraries(test_rank PRIVATE troupe_private)

add_executable(one_sided_rank jobs/one_sided_rank.cpp)
target_link_libraries(one_sided_rank PRIVATE troupe_private)

add_executable(collective_rank jobs/collective_rank.cpp)
target_link_libraries(collective_rank PRIVATE troupe_private)
target_compile_options(collective_rank PRIVATE -O1)

add_executable(copy_rank jobs/copy_rank.cpp)
target_link_libraries(copy_rank PRIVATE troupe fmt::fmt)
target_compile_options(copy_rank PRIVATE -O1)

add_executable(stream_rank jobs/stream_rank.cpp)
target_link_libraries(stream_rank PRIVATE troupe fmt::fmt)
target_compile_options(stream_rank PRIVATE -O1)

add_executable(process_rank jobs/process_rank.cpp)
target_link_libraries(process_rank PRIVATE troupe fmt::fmt)
target_compile_options(process_rank PRIVATE -O0)

add_executable(scale bench/scale.cpp)
target_link_libraries(scale PRIVATE troupe_private)
target_compile_options(scale PRIVATE -O1)

foreach(counted nic_counts short_path)
  add_executable(${counted} EXCLUDE_FROM_ALL bench/${counted}.cpp)
  target_link_libraries(${counted} PRIVATE troupe)
endforeach()

add_library(future_driver MODULE support/future_driver.cpp)
target_link_libraries(future_driver PRIVATE troupe)

add_library(old_kernel MODULE support/old_kernel.cpp)

add_library(stub_cuda_driver SHARED support/stub_cuda_driver.cpp)
set_target_properties(stub_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stub)

add_executable(late_gpu jobs/late_gpu.cpp)
target_link_libraries(late_gpu PRIVATE troupe_private ${CMAKE_DL_LIBS})
target_compile_options(late_gpu PRIVATE -O0)
add_dependencies(late_gpu stub_cuda_driver)

add_library(preloaded_gpu MODULE support/preloaded_gpu.cpp)
target_include_directories(preloaded_gpu PRIVATE $<TARGET_PROPERTY:troupe_private,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(preloaded_gpu PRIVATE -O0)

add_executable(actor_programs jobs/actor_programs.cpp)
add_executable(chaos_rank jobs/chaos_rank.cpp)
add_executable(beside_caf_io jobs/beside_caf_io.cpp)
if(CAF_FOUND)
  find_package(CAF CONFIG REQUIRED COMPONENTS io)
  set(CAF_IO_LIBRARY CAF::io)
else()
  find_library(CAF_IO_LIBRARY caf_io REQUIRED)
endif()
target_link_libraries(beside_caf_io PRIVATE ${CAF_IO_LIBRARY})
foreach(program actor_programs chaos_rank beside_caf_io)
  target_link_libraries(${program} PRIVATE troupe_private troupe_both_cafs)
  target_compile_options(${program} PRIVATE -O0)
endforeach()

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC troupe_private doctest::doctest)
# The engine is tested as it ships; optimising the tests would only slow the build.
target_compile_options(test_main PUBLIC -O0)
string(COMPARE NOTEQUAL "${TROUPE_SANITIZE}" "" sanitized)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  SANITIZED=$<IF:${sanitized},true,false>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "allocation_test|verbs_request_test|verbs_job_test|/tests/mpi/[^/]*$")
add_executable(troupe_tests ${sources} support/process.cpp support/scratch_folder.cpp
  support/test_device.cpp support/test_driver.cpp)
target_link_libraries(troupe_tests
  PRIVATE test_main troupe_both_cafs nlohmann_json::nlohmann_json PkgConfig::verbs PNG::PNG)
# The headers cost more than the tests, so files go in batches.
set_target_properties(troupe_tests PROPERTIES UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 16)
target_precompile_headers(troupe_tests PRIVATE ${library_headers} <doctest/doctest.h> <troupe/troupe.hpp>)
target_compile_definitions(troupe_tests PRIVATE
  TROUPE_PROGRAM="$<TARGET_FILE:troupe_cli>"
  RANK_PROGRAM="$<TARGET_FILE:test_rank>"
  ONE_SIDED_PROGRAM="$<TARGET_FILE:one_sided_rank>"
  COLLECTIVE_PROGRAM="$<TARGET_FILE:collective_rank>"
  COPY_PROGRAM="$<TARGET_FILE:copy_rank>"
  FUTURE_DRIVER="$<TARGET_FILE:future_driver>"
  OLD_KERNEL="$<TARGET_FILE:old_kernel>"
  PRELOADED_GPU="$<TARGET_FILE:preloaded_gpu>"
  RING_PROGRAM="$<TARGET_FILE:ring>"
  BFS_PROGRAM="$<TARGET_FILE:bfs>"
  HEAT_PROGRAM="$<TARGET_FILE:heat>"
  TRANSPOSE_PROGRAM="$<TARGET_FILE:transpose>"
  WORDCOUNT_PROGRAM="$<TARGET_FILE:wordcount>"
  STREAM_PROGRAM="$<TARGET_FILE:stream_rank>"
  CHAOS_PROGRAM="$<TARGET_FILE:chaos_rank>"
  SURVIVOR_PROGRAM="$<TARGET_FILE:survivor>"
  STENCIL_PROGRAM="$<TARGET_FILE:stencil>"
  PROCESS_PROGRAM="$<TARGET_FILE:process_rank>"
  TOUR_PROGRAM="$<TARGET_FILE:tour>"
  KV_PROGRAM="$<TARGET_FILE:kv_demo>"
  ACTORS_PROGRAM="$<TARGET_FILE:actor_programs>"
  BESIDE_CAF_IO_PROGRAM="$<TARGET_FILE:beside_caf_io>"
  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(troupe_tests troupe_cli test_rank one_sided_rank collective_rank copy_rank
  future_driver old_kernel preloaded_gpu ring bfs heat transpose wordcount stream_rank
  chaos_rank process_rank stencil survivor tour kv_demo actor_programs beside_caf_io)

# What ThreadSanitizer runs: the tests of threads that stay in one process.
file(GLOB thread_sources CONFIGURE_DEPENDS actors/rma/*_test.cpp actors/collective/*_test.cpp
  actors/copy/fault_test.cpp actors/lane_test.cpp actors/agreement/*_test.cpp
  actors/cluster/*_test.cpp actors/remote/*_test.cpp actors/stream/*_test.cpp)
list(FILTER thread_sources EXCLUDE REGEX "demand_test|partition_test|driver_test|result_test")
add_executable(thread_tests EXCLUDE_FROM_ALL ${thread_sources} actors/close_test.cpp
  actors/request_test.cpp support/caf_order.cpp support/scratch_folder.cpp support/test_device.cpp
  support/test_driver.cpp)
target_link_libraries(thread_tests PRIVATE test_main troupe_both_cafs ${CMAKE_DL_LIBS})
set_source_files_properties(support/caf_order.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(thread_tests PROPERTIES UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 16)

# A name that doctest did not find would otherwise pass.
set(common_properties TIMEOUT 300 SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
if(TROUPE_SANITIZE STREQUAL thread)
  # Few processes, since each takes a second to find the names that the suppressions go by.
  set(parts rma/region rma/active remote/ collective/ stream/)
  list(TRANSFORM parts REPLACE ".+" "*/\\0*" OUTPUT_VARIABLE patterns)
  foreach(part pattern IN ZIP_LISTS parts patterns)
    add_test(NAME "no threads race in ${part}*" COMMAND thread_tests --source-file=${pattern})
  endforeach()
  list(JOIN patterns , patterns)
  add_test(NAME "no threads race elsewhere" COMMAND thread_tests --source-file-exclude=${patterns})
  get_directory_property(runs TESTS)
  set_tests_properties(${runs} PROPERTIES ${common_properties} TIMEOUT 900 LABELS threads)
else()
  doctest_discover_tests(troupe_tests TEST_SPEC "*" --test-suite-exclude=long PROPERTIES ${common_properties})
  doctest_discover_tests(troupe_tests TEST_SPEC "*" --test-suite=long PROPERTIES ${common_properties} LABELS long)
endif()
if(NOT TROUPE_SANITIZE)
  set(of_actors "--source-file=*/tests/actors/*,*/tests/drivers/conformance_test.cpp")
  set(through_mailboxes ${common_properties} ENVIRONMENT TROUPE_DELIVERY=mailbox)
  doctest_discover_tests(troupe_tests TEST_PREFIX "through mailboxes: "
    TEST_SPEC "*" --test-suite-exclude=long ${of_actors} PROPERTIES ${through_mailboxes})
  doctest_discover_tests(troupe_tests TEST_PREFIX "through mailboxes: "
    TEST_SPEC "*" --test-suite=long ${of_actors} PROPERTIES ${through_mailboxes} LABELS long)
endif()

add_subdirectory(simulation)
add_subdirectory(fuzz)
if(TROUPE_MPI)
  add_subdirectory(mpi)
endif()

# It replaces libibverbs, so it is a program of its own.
add_executable(mock_verbs_tests drivers/verbs_request_test.cpp drivers/verbs_job_test.cpp
  support/mock_verbs.cpp support/mock_verbs_queues.cpp support/test_device.cpp)
target_link_libraries(mock_verbs_tests PRIVATE test_main PkgConfig::verbs)
set_target_properties(mock_verbs_tests PROPERTIES ENABLE_EXPORTS ON UNITY_BUILD ${TROUPE_UNITY})
doctest_discover_tests(mock_verbs_tests PROPERTIES ${common_properties})

# A libfabric.so.1 with the rules of providers that need hardware.
find_library(REAL_LIBFABRIC fabric HINTS ${fabric_LIBRARY_DIRS} REQUIRED)
add_library(test_fabric SHARED fabric/discovery.cpp fabric/rules.cpp)
target_include_directories(test_fabric PRIVATE ${PROJECT_SOURCE_DIR} ${fabric_INCLUDE_DIRS})
target_compile_definitions(test_fabric PRIVATE REAL_LIBFABRIC="${REAL_LIBFABRIC}")
target_compile_options(test_fabric PRIVATE -O0)
target_link_libraries(test_fabric PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(test_fabric PROPERTIES OUTPUT_NAME fabric SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fabric)
add_dependencies(troupe_tests test_fabric)
# The sanitizers would learn nothing from more than the two that differ most.
set(profiles efa-direct cxi)
if(NOT TROUPE_SANITIZE)
  list(APPEND profiles efa opx psm3)
endif()
foreach(profile IN LISTS profiles)
  add_test(NAME "under the rules of ${profile}" COMMAND troupe_tests --test-suite=drivers,profile)
  set_tests_properties("under the rules of ${profile}" PROPERTIES ${common_properties} LABELS "fabric;long"
    ENVIRONMENT "TEST_FABRIC=${profile};LD_LIBRARY_PATH=$<TARGET_FILE_DIR:test_fabric>")
endforeach()

if(NOT TROUPE_SANITIZE)
  # It replaces malloc, so it is a program of its own.
  add_executable(allocation_test actors/allocation_test.cpp)
  target_link_libraries(allocation_test PRIVATE test_main)
  doctest_discover_tests(allocation_test PROPERTIES ${common_properties})

  add_test(NAME "an installed Troupe builds and runs a user's program"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
  add_test(NAME "the library exports the public API, and nothing else"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/exports $<TARGET_FILE:troupe> $<TARGET_FILE:troupe_private>)
  add_test(NAME "the Debian package builds and runs a user's program, by pkg-config"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/deb ${CMAKE_CPACK_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  set_tests_properties("the Debian package builds and runs a user's program, by pkg-config"
    "an installed Troupe builds and runs a user's program" PROPERTIES ${common_properties} LABELS long)

  foreach(suite drivers rdma)
    add_test(NAME "on Soft-RoCE: ${suite}"
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/soft-roce $<TARGET_FILE:troupe_tests> --test-suite=${suite})
    set_tests_properties("on Soft-RoCE: ${suite}" PROPERTIES ${common_properties}
      TIMEOUT 1800 PROCESSORS 2 LABELS guest)
  endforeach()
endif()

add_test(NAME "pointers are looked up only once the program has started CUDA, which it may load late"
  COMMAND late_gpu $<TARGET_FILE:stub_cuda_driver>)

if(CUDAToolkit_FOUND)
  add_executable(on_cuda gpu/on_cuda.cpp)
  target_link_libraries(on_cuda PRIVATE troupe_private CUDA::cudart_static)
  set(on_cuda troupe_cli run -n 2 $<TARGET_FILE:on_cuda>)
else()
  set(on_cuda sh -c "echo SKIPPED: there is no CUDA Toolkit && exit 77")
endif()
add_test(NAME "on a GPU: two processes, streams, and pooled and managed memory" COMMAND ${on_cuda})
set_tests_properties("on a GPU: two processes, streams, and pooled and managed memory"
  PROPERTIES ${common_properties})

if(MPI_CXX_FOUND)
  add_executable(inside_mpi jobs/inside_mpi.cpp)
  target_link_libraries(inside_mpi PRIVATE troupe MPI::MPI_CXX)
  add_executable(against_mpi jobs/against_mpi.cpp)
  target_link_libraries(against_mpi PRIVATE troupe fmt::fmt MPI::MPI_CXX)
  target_compile_options(against_mpi PRIVATE -O0)
  add_dependencies(troupe_tests inside_mpi against_mpi)
  target_compile_definitions(troupe_tests PRIVATE
    MPIRUN="${MPIEXEC_EXECUTABLE}" INSIDE_MPI_PROGRAM="$<TARGET_FILE:inside_mpi>"
    AGAINST_MPI_PROGRAM="$<TARGET_FILE:against_mpi>")

  add_executable(mpi_twin bench/mpi_twin.cpp)
  target_include_directories(mpi_twin PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(mpi_twin PRIVATE MPI::MPI_CXX)
else()
  message(STATUS "No MPI found, so its tests skip, and the benchmark's MPI twin is not built")
endif()
