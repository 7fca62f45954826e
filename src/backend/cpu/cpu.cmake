# The CPU back end. The files of simd/ are compiled once for each instruction set.
file(GLOB cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB simd_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/simd/*.c)
target_sources(lacenet_static PRIVATE ${cpu_sources})

function(add_instruction_set name)
  string(TOUPPER ${name} upper)
  add_library(simd_${name} OBJECT ${simd_sources})
  target_include_directories(simd_${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(simd_${name} PRIVATE LACE_ISA_${upper})
  target_compile_options(simd_${name} PRIVATE -fopenmp-simd -fno-trapping-math ${ARGN})
  target_sources(lacenet_static PRIVATE $<TARGET_OBJECTS:simd_${name}>)
endfunction()

add_instruction_set(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon)
endif()
