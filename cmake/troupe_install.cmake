# What is installed, and the Debian packages that hold it.

install(TARGETS troupe troupe_cli EXPORT troupe-targets)
# CUDA's runtime is linked statically. HIP's cannot be, so its module is packaged apart.
foreach(module IN LISTS gpu_modules)
  if(module MATCHES "_hip\\.so$")
    install(PROGRAMS ${module} TYPE LIB COMPONENT hip)
  else()
    install(PROGRAMS ${module} TYPE LIB)
  endif()
endforeach()
install(DIRECTORY include/troupe TYPE INCLUDE)
# With all that the manual links to.
install(FILES CHANGELOG.md CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY demos docs TYPE DOC USE_SOURCE_PERMISSIONS)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/troupe)
configure_file(cmake/troupe-config.cmake.in troupe-config.cmake @ONLY)
write_basic_package_version_file(troupe-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT troupe-targets NAMESPACE troupe:: DESTINATION ${package_dir})
install(FILES
  cmake/troupe_find_caf.cmake
  ${PROJECT_BINARY_DIR}/troupe-config.cmake
  ${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  DESTINATION ${package_dir})

# Its paths are relative, so that it is right under any prefix.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/troupe.pc.in troupe.pc.in @ONLY)
file(GENERATE OUTPUT troupe.pc INPUT ${PROJECT_BINARY_DIR}/troupe.pc.in)
install(FILES ${PROJECT_BINARY_DIR}/troupe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Troupe project")
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_MAIN_PACKAGE_NAME troupe)
  set(CPACK_DEBIAN_MAIN_DESCRIPTION "The library, its headers, the troupe program and the manual.")
  set(CPACK_DEBIAN_HIP_DESCRIPTION "The module for AMD's GPUs.")
  set(CPACK_DEBIAN_HIP_PACKAGE_DEPENDS "troupe (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # The headers include CAF's, and libfabric is loaded at run time.
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "libcaf-dev, libfabric1")
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
