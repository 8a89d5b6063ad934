add_executable(ring ring.cpp)
target_link_libraries(ring PRIVATE troupe::troupe)

add_executable(bfs bfs/main.cpp)
target_link_libraries(bfs PRIVATE troupe::troupe)

file(GLOB kv_sources CONFIGURE_DEPENDS kv/*.cpp)
add_executable(kv_demo ${kv_sources})
target_link_libraries(kv_demo PRIVATE troupe::troupe troupe_both_cafs)
set_target_properties(kv_demo PROPERTIES OUTPUT_NAME kv UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 0)

find_package(PNG REQUIRED)
add_executable(heat heat/main.cpp)
target_include_directories(heat PRIVATE .)
target_link_libraries(heat PRIVATE troupe::troupe CLI11::CLI11 PNG::PNG)
troupe_add_gpu_modules(heat heat/gpu_cells.cu ${CMAKE_CURRENT_BINARY_DIR} heat_modules)
if(heat_modules)
  list(GET heat_modules 0 heat_module)
  target_link_libraries(heat PRIVATE ${heat_module})
  target_compile_definitions(heat PRIVATE HEAT_HAS_GPU)
endif()

add_executable(transpose transpose.cpp)
target_link_libraries(transpose PRIVATE troupe::troupe CLI11::CLI11)

add_executable(wordcount wordcount.cpp)
target_link_libraries(wordcount PRIVATE troupe::troupe CLI11::CLI11)

add_executable(survivor survivor.cpp)
target_link_libraries(survivor PRIVATE troupe::troupe)

add_executable(stencil stencil.cpp)
target_link_libraries(stencil PRIVATE troupe::troupe)

add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE troupe::troupe troupe_both_cafs)

if(TROUPE_SANITIZE)
  # Unoptimised, their arithmetic would take longer than the tests of the whole engine around it.
  target_compile_options(survivor PRIVATE -O1)
  target_compile_options(stencil PRIVATE -O1)
endif()
