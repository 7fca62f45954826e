# Someone else's project, built by tests/cli/test_install.py against an installed lacenet.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)
find_package(lacenet 0.1 REQUIRED)

add_executable(train_static ../../examples/train.c)
target_link_libraries(train_static PRIVATE lacenet::static)

add_executable(outputs outputs.cpp)
target_compile_options(outputs PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(outputs PRIVATE lacenet::lacenet)
