# What `cmake --install` gives. See docs/install.md.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Raise SOVERSION in every release that changes a public struct or a function's signature.
set_target_properties(lacenet_shared PROPERTIES EXPORT_NAME lacenet SOVERSION 1)
target_include_directories(lacenet_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

install(TARGETS lacenet_static)
if(TARGET lacenet)
  install(TARGETS lacenet)
endif()
install(TARGETS lacenet_shared EXPORT lacenet-targets)
install(DIRECTORY include/lacenet TYPE INCLUDE)
install(DIRECTORY docs/ TYPE DOC)
install(FILES LICENSE TYPE DOC)

# The man page is made by running the program, which a cross build cannot do.
if(TARGET lacenet AND NOT CMAKE_CROSSCOMPILING)
  install(CODE "
    set(program \"$<TARGET_FILE:lacenet>\")
    set(page \"${PROJECT_BINARY_DIR}/lacenet.1\")
    set(version ${PROJECT_VERSION})
    include(\"${CMAKE_CURRENT_LIST_DIR}/man-page.cmake\")")
  install(FILES ${PROJECT_BINARY_DIR}/lacenet.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# What a program that links the static library must link as well.
set(private_libraries ${OpenMP_C_LIBRARIES})
foreach(name ${libraries})
  list(APPEND private_libraries ${${name}_LINK_LIBRARIES})
endforeach()
if(CMAKE_CUDA_COMPILER_LOADED)
  find_package(CUDAToolkit REQUIRED)
  list(APPEND private_libraries ${CUDA_cudart_static_LIBRARY} -lstdc++ -lrt)
endif()
list(APPEND private_libraries -lpthread -ldl -lm)
list(JOIN private_libraries " " private_flags)

# Both descriptions find the prefix from their own place, so an installed tree may be moved.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lacenet)
install(EXPORT lacenet-targets NAMESPACE lacenet:: DESTINATION ${package_folder})
configure_package_config_file(cmake/lacenet-config.cmake.in lacenet-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(lacenet-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lacenet-config.cmake
  ${PROJECT_BINARY_DIR}/lacenet-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lacenet.pc.in lacenet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lacenet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
