# The native part of the Python wheel: the library, the program and what they need, in one folder.
target_include_directories(lacenet PRIVATE include)
target_link_libraries(lacenet PRIVATE lacenet_shared PkgConfig::jansson m)

set(native lacenet/_native)
install(TARGETS lacenet lacenet_shared DESTINATION ${native})

find_program(PATCHELF patchelf REQUIRED NO_CACHE)
install(CODE "set(folder \"\${CMAKE_INSTALL_PREFIX}/${native}\")\nset(patchelf \"${PATCHELF}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)
