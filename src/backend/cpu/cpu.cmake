# The CPU back end. The files of simd/ are compiled once for each instruction set.
file(GLOB cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c
  ${CMAKE_CURRENT_LIST_DIR}/maps/*.c ${CMAKE_CURRENT_LIST_DIR}/conv/*.c)
file(GLOB simd_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/simd/*.c)
target_sources(lacenet_static PRIVATE ${cpu_sources})

function(add_kernels name vectors sources)
  add_library(simd_${name} OBJECT ${sources})
  target_include_directories(simd_${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(simd_${name} PRIVATE LACE_ISA_${vectors})
  target_compile_options(simd_${name} PRIVATE -fopenmp-simd -fno-trapping-math ${ARGN})
  target_sources(lacenet_static PRIVATE $<TARGET_OBJECTS:simd_${name}>)
endfunction()

add_kernels(generic GENERIC "${simd_sources}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx512_flags -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mbmi)
  add_kernels(avx2 AVX2 "${simd_sources}" -mavx2 -mfma -mbmi)
  add_kernels(avx512 AVX512 "${simd_sources}" ${avx512_flags})
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mamx-bf16 LACE_COMPILER_HAS_AMX)
  if(LACE_COMPILER_HAS_AMX AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    add_kernels(amx AVX512 ${CMAKE_CURRENT_LIST_DIR}/amx/products.c
      ${avx512_flags} -mavx512bf16 -mamx-tile -mamx-bf16)
    set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/cpu.c PROPERTIES
      COMPILE_DEFINITIONS LACE_WITH_AMX)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(neon NEON "${simd_sources}")
endif()
