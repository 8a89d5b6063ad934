cmake_minimum_required(VERSION 3.21)
project(hello LANGUAGES CXX)

find_package(troupe REQUIRED)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE troupe::troupe)
