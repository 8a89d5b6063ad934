# The MPI library. build/mpi, and mpi/ under an installed prefix, are laid out as any MPI is.

set(home ${PROJECT_BINARY_DIR}/mpi)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${home}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${home}/bin)

# This runs while configuring, so that tools which read the sources need no build.
find_package(Python3 3.9 REQUIRED)
file(GLOB generator_inputs CONFIGURE_DEPENDS table/*.txt generator/*.py generator/*.in)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_inputs})
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generator/generate.py ${home}/include ${generated}
  COMMAND_ERROR_IS_FATAL ANY)
foreach(header troupe/mpi.hpp mpi-ext.h mpif-ext.h)
  configure_file(include/${header} ${home}/include/${header} COPYONLY)
endforeach()

add_library(troupe_mpi_internal INTERFACE)
target_include_directories(troupe_mpi_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include include)
target_include_directories(troupe_mpi_internal SYSTEM INTERFACE ${home}/include ${generated})
target_compile_definitions(troupe_mpi_internal INTERFACE TROUPE_MPI_BUILD)
target_compile_options(troupe_mpi_internal INTERFACE -fno-semantic-interposition -fno-plt)
target_link_libraries(troupe_mpi_internal INTERFACE absl::cleanup fmt::fmt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/mpi/(fortran|launch)/[^/]*$")
add_library(troupe_mpi SHARED ${sources} ${generated}/c.cpp)
add_library(troupe::mpi ALIAS troupe_mpi)
target_include_directories(troupe_mpi SYSTEM INTERFACE $<BUILD_INTERFACE:${home}/include> $<INSTALL_INTERFACE:mpi/include>)
target_link_libraries(troupe_mpi PUBLIC troupe PRIVATE $<BUILD_INTERFACE:troupe_mpi_internal>)
set_target_properties(troupe_mpi PROPERTIES OUTPUT_NAME mpi EXPORT_NAME mpi UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 22)

add_library(troupe_mpifort SHARED fortran/by_hand.cpp ${generated}/fortran.cpp)
target_link_libraries(troupe_mpifort PRIVATE troupe_mpi troupe_mpi_internal)
set_target_properties(troupe_mpifort PROPERTIES OUTPUT_NAME mpifort)

# A binding does not use every argument that the standard gives it. Filling a status from vector
# registers takes more instructions than four stores.
set_source_files_properties(${generated}/c.cpp ${generated}/fortran.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-Wno-unused-parameter;-fno-tree-slp-vectorize")

file(RELATIVE_PATH to_engine ${CMAKE_INSTALL_PREFIX}/mpi/lib ${CMAKE_INSTALL_FULL_LIBDIR})
foreach(library troupe_mpi troupe_mpifort)
  target_compile_options(${library} PRIVATE $<$<NOT:$<CONFIG:Debug,None>>:-O2>)
  # An RPATH, for the reason that libtroupe has one. It serves the build too, where CMake's own would
  # be padded with empty entries, which mean the working folder.
  target_link_options(${library} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--disable-new-dtags)
  set_target_properties(${library} PROPERTIES SOVERSION 12 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_engine};$ORIGIN/../..")
endforeach()
if(NOT TROUPE_SANITIZE)
  target_link_options(troupe_mpi PRIVATE LINKER:--no-undefined)
endif()

# The loader runs this before any other library, and apart from all, so it needs none.
add_library(troupe_mpi_redirect MODULE launch/redirect.cpp)
target_compile_options(troupe_mpi_redirect PRIVATE -O2 -ffreestanding -fno-exceptions -fno-stack-protector -fno-sanitize=all)
target_link_options(troupe_mpi_redirect PRIVATE -nostdlib -fno-sanitize=all)

file(GLOB launcher_sources CONFIGURE_DEPENDS launch/*.cpp)
list(FILTER launcher_sources EXCLUDE REGEX "redirect")
add_executable(mpiexec ${launcher_sources} processes/starting.cpp)
target_link_libraries(mpiexec PRIVATE troupe_mpi_internal absl::strings PkgConfig::sodium)
target_compile_options(mpiexec PRIVATE -O0)
set_target_properties(mpiexec PROPERTIES UNITY_BUILD ${TROUPE_UNITY})
add_dependencies(mpiexec troupe_cli troupe_mpi troupe_mpifort troupe_mpi_redirect)

configure_file(launch/compiler-wrapper ${home}/bin/mpicc COPYONLY)
file(MAKE_DIRECTORY ${home}/lib ${home}/libexec)
foreach(link bin/mpirun=mpiexec bin/mpicxx=mpicc bin/mpic++=mpicc bin/mpifort=mpicc bin/mpif90=mpicc bin/mpif77=mpicc
    lib/libmpich.so.12=libmpi.so.12 lib/libmpichfort.so.12=libmpifort.so.12)
  string(REPLACE = ";" link ${link})
  list(GET link 0 name)
  list(GET link 1 target)
  file(CREATE_LINK ${target} ${home}/${name} SYMBOLIC)
  cmake_path(GET name PARENT_PATH folder)
  install(FILES ${home}/${name} DESTINATION mpi/${folder})
endforeach()

# mpiexec finds the troupe program by this link.
file(RELATIVE_PATH to_program ${CMAKE_INSTALL_PREFIX}/mpi/libexec ${CMAKE_INSTALL_FULL_BINDIR}/troupe)
file(CREATE_LINK ../../troupe ${home}/libexec/troupe SYMBOLIC)
file(CREATE_LINK ${to_program} ${CMAKE_CURRENT_BINARY_DIR}/troupe SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/troupe DESTINATION mpi/libexec)

find_program(TROUPE_GFORTRAN gfortran)
if(TROUPE_GFORTRAN)
  add_custom_command(OUTPUT ${generated}/mpi.stamp BYPRODUCTS ${home}/include/mpi.mod ${home}/include/mpi_ext.mod
    COMMAND ${TROUPE_GFORTRAN} -fsyntax-only -I${home}/include -J${home}/include ${generated}/mpi.f90
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/mpi.stamp
    DEPENDS ${generated}/mpi.f90 ${home}/include/mpif.h VERBATIM)
  add_custom_target(troupe_mpi_module ALL DEPENDS ${generated}/mpi.stamp)
  add_dependencies(mpiexec troupe_mpi_module)
else()
  message(STATUS "No gfortran, so Fortran programs get mpif.h but not the module mpi")
endif()

install(TARGETS troupe_mpi EXPORT troupe-targets DESTINATION mpi/lib)
install(TARGETS troupe_mpifort troupe_mpi_redirect DESTINATION mpi/lib)
install(TARGETS mpiexec DESTINATION mpi/bin)
install(PROGRAMS ${home}/bin/mpicc DESTINATION mpi/bin)
install(DIRECTORY ${home}/include DESTINATION mpi)
