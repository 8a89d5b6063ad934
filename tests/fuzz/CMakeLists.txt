# Without TROUPE_FUZZ it is only compiled.
add_library(fuzz_targets OBJECT main.cpp packets.cpp parsers.cpp sockets.cpp transports.cpp)
target_link_libraries(fuzz_targets PUBLIC simulated_cluster)
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD ${TROUPE_UNITY})

if(TROUPE_FUZZ)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets simulated_cluster)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz PROPERTIES ENABLE_EXPORTS ON)
endif()
