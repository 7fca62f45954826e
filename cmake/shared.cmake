# The shared library is the static one's objects, linked once more.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.c CONTENT "typedef int nothing;\n")
add_library(lacenet_shared SHARED ${PROJECT_BINARY_DIR}/empty.c)
target_link_libraries(lacenet_shared PRIVATE -Wl,--whole-archive lacenet_static -Wl,--no-whole-archive)

# The map also hides what the CUDA runtime and C++ templates would export.
set(export_map ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(lacenet_shared PRIVATE LINKER:--version-script=${export_map})
set_target_properties(lacenet_shared PROPERTIES OUTPUT_NAME lacenet LINK_DEPENDS ${export_map})
