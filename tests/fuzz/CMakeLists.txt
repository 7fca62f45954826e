add_library(fuzz_targets OBJECT targets.c samples.c models.c)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC lacenet_static)

add_executable(fuzz_replay replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)

add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# The vector kernels parse nothing, and clang takes minutes to instrument them for libFuzzer.
if(CMAKE_C_FLAGS MATCHES fuzzer)
  get_property(kernels DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY BUILDSYSTEM_TARGETS)
  list(FILTER kernels INCLUDE REGEX "^simd_")
  foreach(target ${kernels})
    target_compile_options(${target} PRIVATE -fno-sanitize=all -O0)
  endforeach()
endif()
