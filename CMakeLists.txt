cmake_minimum_required(VERSION 3.21)
file(STRINGS include/troupe/version.hpp version REGEX "^#define TROUPE_VERSION_[A-Z]+ [0-9]+$")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(troupe VERSION ${version} DESCRIPTION "A message-passing engine made of actors" LANGUAGES CXX)

option(TROUPE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_DEMOS "Build the demos" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_MPI "Build the MPI library" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_WERROR "Treat warnings as errors" OFF)
option(TROUPE_UNITY "Compile each layer as one file, so that handlers are inlined" ON)
option(TROUPE_FUZZ "Build the fuzzer, which needs clang" OFF)
set(TROUPE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A program need not be linked again when only the library has changed.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
include(GNUInstallDirs)
include(cmake/troupe_find_caf.cmake)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(fabric REQUIRED libfabric>=1.17)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix>=3.2)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion $<$<BOOL:${TROUPE_WERROR}>:-Werror>)
# A project that fetches Troupe often has no build type. Troupe's own code is then built as Release.
add_compile_options("$<$<STREQUAL:$<CONFIG>,>:-O3;-DNDEBUG>")
# Otherwise ccache could give clang a precompiled header that it takes for stale.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
if(TROUPE_SANITIZE)
  add_compile_options(-fsanitize=${TROUPE_SANITIZE} -fno-sanitize-recover=all)
  # That check, which g++ lacks, has every process relocate a word for each function as it starts.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${TROUPE_SANITIZE})
endif()
if(TROUPE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

file(GLOB_RECURSE protocol_sources CONFIGURE_DEPENDS protocols/*.cpp collectives/*.cpp)
file(GLOB_RECURSE driver_sources CONFIGURE_DEPENDS drivers/*.cpp)
file(GLOB_RECURSE actor_sources CONFIGURE_DEPENDS actors/*.cpp)
file(GLOB shm_sources CONFIGURE_DEPENDS drivers/shm/*.cpp)
# Actors that no message passes on its way. Nothing is gained by inlining them, and the rest then
# compiles in half the time.
file(GLOB copy_sources CONFIGURE_DEPENDS actors/services/copy/*.cpp actors/api/copies.cpp)
file(GLOB stream_sources CONFIGURE_DEPENDS actors/services/stream/*.cpp actors/api/streams.cpp
  actors/api/record_buffer.cpp protocols/streams/*.cpp actors/services/agreement/*.cpp actors/transport/stall_report.cpp)
file(GLOB setup_sources CONFIGURE_DEPENDS actors/api/engine.cpp actors/api/lane_table.cpp actors/api/process_hooks.cpp
  actors/api/derived_groups.cpp actors/api/graph.cpp actors/api/multicast.cpp actors/api/node.cpp actors/api/partitions.cpp actors/api/recovery.cpp
  actors/api/probes.cpp actors/api/settings.cpp actors/api/device_operands.cpp actors/api/gpu_streams.cpp actors/services/rma/atomics.cpp
  actors/transport/errors.cpp actors/transport/dependency_queue.cpp actors/transport/supervisor.cpp
  actors/transport/link_table.cpp actors/transport/deadline_keeper.cpp actors/transport/close_sequence.cpp
  actors/transport/peer_actor.cpp actors/transport/rail_negotiation.cpp actors/transport/rail_trial.cpp
  actors/services/collective/device_steps.cpp
  actors/services/collective/roll_calls.cpp actors/services/collective/call_failures.cpp
  actors/services/collective/team_setup.cpp actors/services/collective/relay.cpp)
# These have fast paths of their own, which cross the transport in few calls.
file(GLOB remote_sources CONFIGURE_DEPENDS actors/services/remote/*.cpp actors/runtime/caf_codec.cpp actors/api/actors.cpp)
file(GLOB cluster_sources CONFIGURE_DEPENDS actors/services/cluster/*.cpp actors/api/cluster*.cpp actors/api/calls.cpp
  actors/api/inspection.cpp actors/api/remote.cpp actors/api/merging.cpp actors/api/spawning.cpp)
file(GLOB membership_sources CONFIGURE_DEPENDS protocols/cluster/*.cpp drivers/cluster/*.cpp)
file(GLOB plan_sources CONFIGURE_DEPENDS protocols/copies/*.cpp drivers/copies/*.cpp drivers/gpu/*.cpp)
file(GLOB segment_sources CONFIGURE_DEPENDS drivers/collective/*.cpp)
file(GLOB nic_sources CONFIGURE_DEPENDS drivers/nic/*.cpp)
file(GLOB tcp_sources CONFIGURE_DEPENDS drivers/tcp/*.cpp drivers/ip/tcp_stream.cpp drivers/ip/tls.cpp)

# What the library's own code, the program and the tests need beyond the public headers.
add_library(troupe_internal INTERFACE)
target_include_directories(troupe_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_internal INTERFACE
  absl::btree absl::flat_hash_map absl::inlined_vector absl::node_hash_map absl::strings fmt::fmt PkgConfig::sodium)

# Parsing these takes longer than compiling most files.
set(library_headers <absl/container/btree_set.h> <absl/container/flat_hash_map.h>
  <absl/container/node_hash_map.h> <caf/all.hpp> <fmt/format.h> <algorithm> <future> <ranges>)

# For our programs of actors, which use the calls that both CAFs have. CAF 0.17 binds a reference to
# null when it spawns a function without arguments.
set(actor_program_options -Wno-deprecated-declarations -fno-sanitize=null)
add_library(troupe_both_cafs INTERFACE)
target_compile_options(troupe_both_cafs INTERFACE ${actor_program_options})

add_library(troupe_engine OBJECT ${protocol_sources} ${driver_sources} ${actor_sources})
set(engine_libraries OpenSSL::SSL PkgConfig::hwloc PkgConfig::pmix PkgConfig::verbs ${CMAKE_DL_LIBS})
target_include_directories(troupe_engine PRIVATE include)
target_link_libraries(troupe_engine
  PRIVATE CAF::core Threads::Threads troupe_internal nlohmann_json::nlohmann_json ${engine_libraries})
# libfabric is loaded at run time, so only its headers and its folder are wanted.
target_include_directories(troupe_engine SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
# Calls inside the library are direct, and can be inlined.
target_compile_options(troupe_engine PRIVATE -fno-semantic-interposition -fno-plt)
# Merged loads of fields that were stored one by one stall until those stores have left the core.
target_compile_options(troupe_engine PRIVATE -fno-tree-slp-vectorize)
# Reduction kernels are vectorised by pragma, and costs must round alike on every rank.
target_compile_options(troupe_engine PRIVATE -fopenmp-simd -ffp-contract=off)
if(CAF_FOUND)
  # A cluster's own actors use the calls that both CAFs have.
  target_compile_options(troupe_engine PRIVATE -Wno-deprecated-declarations)
endif()
foreach(group actor remote setup protocol driver shm segment nic tcp copy plan stream cluster membership)
  set_source_files_properties(${${group}_sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(troupe_engine PROPERTIES UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_MODE GROUP)
target_precompile_headers(troupe_engine PRIVATE ${library_headers})

# The tests link the same code as troupe_private, which exports all of it and is not installed.
foreach(library troupe troupe_private)
  add_library(${library} SHARED $<TARGET_OBJECTS:troupe_engine>)
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library}
    PUBLIC CAF::core Threads::Threads PRIVATE $<BUILD_INTERFACE:troupe_internal> ${engine_libraries})
  target_link_directories(${library} PRIVATE ${fabric_LIBRARY_DIRS})
  target_link_options(${library} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION} INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()
add_library(troupe::troupe ALIAS troupe)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(troupe PRIVATE LINKER:--version-script=${exports})
# A RUNPATH would hide a program's own RPATH. A Python from conda would then get the system's OpenSSL
# through us, which is too old for its modules.
# It is given as a library, so that it follows PMIx's flags, which ask for the opposite.
target_link_libraries(troupe PRIVATE -Wl,--disable-new-dtags)
# The headers have inline code, so each release has a binary interface of its own.
set_target_properties(troupe PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINK_DEPENDS ${exports})
target_link_libraries(troupe_private INTERFACE troupe_internal)
add_dependencies(troupe_private troupe)
set_target_properties(troupe_private PROPERTIES EXCLUDE_FROM_ALL ON)

include(cmake/troupe_gpu.cmake)
troupe_add_gpu_modules(troupe drivers/gpu/runtime.cu ${PROJECT_BINARY_DIR} gpu_modules)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(troupe_cli ${cli_sources})
add_executable(troupe::cli ALIAS troupe_cli)
target_link_libraries(troupe_cli PRIVATE troupe troupe_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/bench/actors.cpp cli/bench/cluster.cpp cli/bench/service.cpp PROPERTIES UNITY_GROUP actors
  COMPILE_OPTIONS "${actor_program_options}")
set_source_files_properties(cli/info.cpp cli/links.cpp cli/status.cpp cli/calibrate.cpp cli/bench/report.cpp
  cli/pair_timing.cpp cli/check/check.cpp cli/check/exercises.cpp cli/check/verdict.cpp
  PROPERTIES UNITY_GROUP reports)
file(GLOB launcher_sources CONFIGURE_DEPENDS cli/run/*.cpp)
set_source_files_properties(cli/main.cpp ${launcher_sources} PROPERTIES UNITY_GROUP launcher)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(troupe_cli PROPERTIES
  OUTPUT_NAME troupe EXPORT_NAME cli UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_MODE GROUP
  INSTALL_RPATH "$ORIGIN/${bin_to_lib}" INSTALL_RPATH_USE_LINK_PATH ON)

if(TROUPE_MPI)
  # Its products go to build/mpi, which is laid out as an installation.
  add_subdirectory(mpi mpi-objects)
endif()
if(TROUPE_DEMOS OR TROUPE_TESTS)
  add_subdirectory(demos)
endif()
if(TROUPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/troupe_install.cmake)
