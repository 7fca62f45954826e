# The CUDA back end. The runtime is linked statically, so the library starts without a driver.
set(LACE_CUDA_CODE "sm_80;sm_90a;compute_80" CACHE STRING
    "GPU code to build: sm_N is machine code, compute_N is PTX that newer cards compile")

if(NOT LACE_CUDA)
  return()
endif()

# `make demo` spends no minutes on code that cannot run here, but keeps what a folder has already.
if(DEFINED ENV{LACENET_DEMO} AND LACE_CUDA STREQUAL AUTO AND NOT CMAKE_CUDA_COMPILER)
  execute_process(COMMAND nvidia-smi --list-gpus RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
  if(no_gpu)
    message(NOTICE "No GPU here: the demo is built for the CPU alone")
    return()
  endif()
endif()

set(CMAKE_CUDA_ARCHITECTURES OFF) # CMake before 3.26 cannot name sm_90a
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  if(NOT LACE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "LACE_CUDA is ON, but nvcc was not found: put it on PATH or set CUDACXX")
  endif()
  message(STATUS "No nvcc: building without the CUDA back end")
  return()
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  message(FATAL_ERROR "The CUDA back end needs CUDA 12 or later; -DLACE_CUDA=OFF builds without it")
endif()

set(cuda_flags --extended-lambda --expt-relaxed-constexpr -Xfatbin=-compress-all
               -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers
               $<$<BOOL:${LACE_WERROR}>:-Werror=all-warnings>)
foreach(code ${LACE_CUDA_CODE})
  string(REPLACE sm_ compute_ architecture ${code})
  list(APPEND cuda_flags -gencode=arch=${architecture},code=${code})
endforeach()

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu)
target_sources(lacenet_static PRIVATE ${cuda_sources})
target_compile_options(lacenet_static PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
target_compile_definitions(lacenet_static PUBLIC LACE_WITH_CUDA)
set_target_properties(lacenet_static PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden)
