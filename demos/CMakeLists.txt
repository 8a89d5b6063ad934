add_executable(ring ring.cpp)
target_link_libraries(ring PRIVATE troupe::troupe)
