add_library(fuzz_targets OBJECT targets.c samples.c models.c)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC lacenet_static)

add_executable(fuzz_replay replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)

add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
