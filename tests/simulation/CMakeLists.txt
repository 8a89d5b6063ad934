add_library(simulated_cluster OBJECT accesses.cpp cluster.cpp collectives.cpp judge.cpp messages.cpp
  scenarios.cpp timeline.cpp wire_driver.cpp)
target_link_libraries(simulated_cluster PUBLIC troupe_private troupe_both_cafs)
target_compile_options(simulated_cluster PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Og>)

add_executable(simulation main.cpp)
target_link_libraries(simulation PRIVATE simulated_cluster CLI11::CLI11)
target_compile_options(simulation PRIVATE -O0)
# It replaces the steady clock.
set_target_properties(simulation PROPERTIES ENABLE_EXPORTS ON)
set_target_properties(simulated_cluster PROPERTIES UNITY_BUILD ${TROUPE_UNITY})

add_test(NAME "simulated jobs keep the guarantees under faults" COMMAND simulation 1 $<IF:${sanitized},150,400>)
add_test(NAME "a multicast ends when its root cannot reach a relay"
  COMMAND simulation 1 20 --scenario unreachable-relay)
add_test(NAME "a relay lets go of a child that its root cannot reach"
  COMMAND simulation 1 20 --scenario unreachable-child)
add_test(NAME "a simulated job repeats itself"
  COMMAND simulation 1001 $<IF:${sanitized},20,100> --twice)
add_test(NAME "a simulated job of 100 nodes keeps the guarantees" COMMAND simulation 1 $<IF:${sanitized},1,3> --nodes 100)

add_executable(membership_simulation membership/main.cpp membership/world.cpp timeline.cpp)
target_link_libraries(membership_simulation PRIVATE troupe_private CLI11::CLI11)
set_source_files_properties(membership/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(membership/world.cpp PROPERTIES COMPILE_OPTIONS -O1)
add_test(NAME "simulated clusters never have two owners, and heal"
  COMMAND membership_simulation 1 $<IF:${sanitized},40,500>)
add_test(NAME "a node that was admitted and removed unawares joins under a new identity"
  COMMAND membership_simulation 7030 1)
add_test(NAME "256 simulated members form, and lose a tenth at once"
  COMMAND membership_simulation 1 1 --members $<IF:${sanitized},64,256>)
if(NOT TROUPE_SANITIZE)
  set(name "in every state of a change of view, a lease is passed on")
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/membership/check-model)
  set_tests_properties(${name} PROPERTIES ${common_properties} LABELS long)
endif()

file(GLOB control_sources CONFIGURE_DEPENDS control/*.cpp)
add_executable(control_simulation ${control_sources} timeline.cpp)
target_link_libraries(control_simulation PRIVATE troupe_private ${CMAKE_DL_LIBS})
target_compile_options(control_simulation PRIVATE $<$<NOT:${sanitized}>:-Og>)
# It replaces the clocks, std::thread and the calls on sockets.
set_target_properties(control_simulation PROPERTIES ENABLE_EXPORTS ON
  UNITY_BUILD ${TROUPE_UNITY} UNITY_BUILD_BATCH_SIZE 16)
add_test(NAME "on simulated sockets, clusters never have two owners, and heal"
  COMMAND control_simulation 1 $<IF:${sanitized},3,100>)
add_test(NAME "a cluster on simulated sockets repeats itself"
  COMMAND control_simulation 1001 $<IF:${sanitized},1,15> --twice)
add_test(NAME "a newcomer rejoins if an older member gave it up before it called"
  COMMAND control_simulation 1 $<IF:${sanitized},1,5> --scenario frozen-newcomer)

set_property(TEST "simulated clusters never have two owners, and heal"
  "on simulated sockets, clusters never have two owners, and heal"
  "a cluster on simulated sockets repeats itself" PROPERTY LABELS long)
