# GPU code is built as modules, one for each compiler that is found. They are loaded on first use, so
# a build with them runs on a machine without a GPU.

option(TROUPE_CUDA "Use the CUDA Toolkit, if there is one" ON)
option(TROUPE_HIP "Use HIP, if there is a hipcc" ON)
if(TROUPE_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(TROUPE_HIP)
  find_program(TROUPE_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
endif()
# Machine code for every generation, since a driver refuses the PTX of a toolkit that is newer.
set(TROUPE_CUDA_TARGETS -arch=all-major CACHE STRING "nvcc's options for the GPUs to build for")
if(TROUPE_HIPCC AND NOT DEFINED TROUPE_HIP_TARGETS)
  execute_process(COMMAND ${TROUPE_HIPCC} --version OUTPUT_VARIABLE about ERROR_QUIET)
  string(REGEX MATCH "HIP version: ([0-9]+)" about "${about}")
  set(hip_targets gfx908 gfx90a)
  if(CMAKE_MATCH_1 GREATER_EQUAL 6)
    list(APPEND hip_targets gfx942 gfx1100)
  endif()
  if(CMAKE_MATCH_1 GREATER_EQUAL 7)
    list(APPEND hip_targets gfx950)
  endif()
  list(TRANSFORM hip_targets PREPEND --offload-arch=)
  set(TROUPE_HIP_TARGETS "${hip_targets}" CACHE STRING "hipcc's options for the GPUs to build for")
endif()

# Builds FOLDER/libNAME_cuda.so and FOLDER/libNAME_hip.so from one source, before the target NAME, and
# lists them in MADE.
# CMake's own HIP language does not know Debian's hipcc.
function(troupe_add_gpu_modules name source folder made)
  # No fused multiply-add, so that a GPU gives the host's bits.
  set(cuda_command ${CUDAToolkit_NVCC_EXECUTABLE} ${TROUPE_CUDA_TARGETS} --fmad=false -Xcompiler=-fPIC,-Wall,-Wextra
    $<$<BOOL:${TROUPE_WERROR}>:--Werror=all-warnings>)
  set(hip_command ${TROUPE_HIPCC} ${TROUPE_HIP_TARGETS} -ffp-contract=off -fPIC -Wall -Wextra
    -Wno-unused-command-line-argument $<$<BOOL:${TROUPE_WERROR}>:-Werror>)
  set(cuda_found ${CUDAToolkit_FOUND})
  if(TROUPE_HIP)
    set(hip_found ${TROUPE_HIPCC})
  endif()
  set(modules "")
  foreach(runtime cuda hip)
    if(NOT ${runtime}_found)
      message(STATUS "No compiler for ${runtime}, so ${name} is built without it")
      continue()
    endif()
    set(module ${folder}/lib${name}_${runtime}.so)
    add_custom_command(OUTPUT ${module}
      COMMAND ${${runtime}_command} -std=c++20 -O2 -shared -I${PROJECT_SOURCE_DIR}
        -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${module} -MD -MF ${module}.d
      DEPENDS ${source} DEPFILE ${module}.d COMMAND_EXPAND_LISTS VERBATIM)
    add_custom_target(${name}_${runtime} DEPENDS ${module})
    add_dependencies(${name} ${name}_${runtime})
    list(APPEND modules ${module})
  endforeach()
  set(${made} ${modules} PARENT_SCOPE)
endfunction()
