cmake_minimum_required(VERSION 3.22)
project(lacenet VERSION 0.2.0 LANGUAGES C)

set(LACE_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(LACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(LACE_TESTS "Build the tests and examples, which need cmocka" OFF)
option(LACE_INFERENCE_ONLY "Build only the library that runs models, which needs only jansson" OFF)
option(LACE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
if(LACE_SANITIZE)
  set(CMAKE_C_FLAGS_RELEASE "-O1") # instrumented code takes long to optimise
endif()
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# No contraction: a product is fused with a sum only where a kernel says so.
set(c_flags -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers
            -ffp-contract=off -fno-math-errno $<$<BOOL:${LACE_WERROR}>:-Werror>)
if(LACE_SANITIZE)
  list(APPEND c_flags -g1 -fsanitize=${LACE_SANITIZE} -fno-sanitize-recover=all)
  # AddressSanitizer follows LASzip's exceptions only if the C++ runtime is there from the start.
  add_link_options(-fsanitize=${LACE_SANITIZE} LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

include(cmake/libraries.cmake)

# The static library also serves the tests, which reach inside it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX /src/backend/cpu/)
if(LACE_INFERENCE_ONLY)
  include(cmake/inference.cmake)
else()
  list(FILTER sources EXCLUDE REGEX /src/inference/)
endif()
add_library(lacenet_static STATIC ${sources})
set_target_properties(lacenet_static PROPERTIES OUTPUT_NAME lacenet)
target_include_directories(lacenet_static PUBLIC include PRIVATE src)
list(TRANSFORM libraries PREPEND PkgConfig:: OUTPUT_VARIABLE library_targets)
target_link_libraries(lacenet_static PUBLIC ${library_targets} OpenMP::OpenMP_C Threads::Threads
  ${CMAKE_DL_LIBS} m)
set_source_files_properties(src/api/status.c PROPERTIES
  COMPILE_DEFINITIONS LACE_VERSION="${PROJECT_VERSION}")

include(src/backend/cpu/cpu.cmake OPTIONAL)
include(src/backend/cuda/cuda.cmake OPTIONAL)
include(cmake/shared.cmake)
if(LACE_INFERENCE_ONLY)
  include(cmake/install.cmake)
  return()
endif()

include(recipes/recipes.cmake OPTIONAL)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(lacenet ${cli_sources})
if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  target_link_libraries(lacenet PRIVATE lacenet_static)
  include(cmake/install.cmake)
endif()

if(LACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
