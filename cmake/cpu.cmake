# Each instruction set's file is compiled with that set's flags, and called only where the processor has it.
set(simd ${PROJECT_SOURCE_DIR}/src/backend/cpu/simd)
set(x86_64_sources ${simd}/avx2.c)
set(aarch64_sources ${simd}/neon.c ${simd}/dotprod.c)

# The loops are written as a * b + c, and count on fused multiply-adds.
set_source_files_properties(${simd}/portable.c ${x86_64_sources} ${aarch64_sources}
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_property(SOURCE ${simd}/avx2.c APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)
set_property(SOURCE ${simd}/dotprod.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)

# The compiler knows its target; CMAKE_SYSTEM_PROCESSOR does not, under a 32-bit system on a 64-bit kernel.
include(CheckSymbolExists)
foreach(architecture x86_64 aarch64)
  check_symbol_exists(__${architecture}__ "" target_is_${architecture})
  if(NOT target_is_${architecture})
    set_source_files_properties(${${architecture}_sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()
