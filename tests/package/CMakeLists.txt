cmake_minimum_required(VERSION 3.21)
project(hello LANGUAGES CXX)

find_package(troupe REQUIRED)
file(GLOB sources *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE troupe::troupe)
endforeach()

add_library(fragments OBJECT others/fragments.cpp)
target_link_libraries(fragments PRIVATE troupe::troupe)

add_library(troupe-tally MODULE others/tally.cpp)
target_link_libraries(troupe-tally PRIVATE troupe::troupe)
