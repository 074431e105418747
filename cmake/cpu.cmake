# Each instruction set's file is compiled with that set's flags, and called only where the processor has it.
set(microkernels ${PROJECT_SOURCE_DIR}/src/backend/cpu/microkernels)

# The loops are written as a * b + c, and count on fused multiply-adds.
file(GLOB microkernels_sources ${microkernels}/*.c)
set_property(SOURCE ${microkernels_sources} PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
# With UBSan's checks of pointers, each takes minutes to compile. ASan still checks every access.
if(LAPILLI_SANITIZE)
  set_property(SOURCE ${microkernels_sources} APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=null,alignment,pointer-overflow,object-size,bounds
               $<$<C_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()

# At -O2, GCC vectorises no loop of unknown length unless it is asked to.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/backend/cpu/ops/attention.c ${PROJECT_SOURCE_DIR}/src/tensor/cache.c
             PROPERTY COMPILE_OPTIONS -ftree-vectorize)

# Ask the compiler: CMAKE_SYSTEM_PROCESSOR is wrong for a 32-bit system on a 64-bit kernel.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" TARGET_IS_X86_64)
check_symbol_exists(__aarch64__ "" TARGET_IS_AARCH64)
if(TARGET_IS_X86_64)
  set_property(SOURCE ${microkernels}/avx2.c ${microkernels}/avxvnni.c APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)
  set_property(SOURCE ${microkernels}/avxvnni.c APPEND PROPERTY COMPILE_OPTIONS -mavxvnni)
  set_property(SOURCE ${microkernels}/avx512bw.c ${microkernels}/avx512.c APPEND PROPERTY COMPILE_OPTIONS
               -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  set_property(SOURCE ${microkernels}/avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512vnni)
elseif(TARGET_IS_AARCH64)
  # GCC would move loads so far ahead that the sums no longer fit in the registers.
  set_property(SOURCE ${microkernels_sources} APPEND PROPERTY COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  # Without these, it copies the GEMM's dots from register to register inside the loop.
  set_property(SOURCE ${microkernels}/dotprod.c ${microkernels}/i8mm.c APPEND PROPERTY COMPILE_OPTIONS
               $<$<C_COMPILER_ID:GNU>:-frename-registers>)
  set_property(SOURCE ${microkernels}/i8mm.c APPEND PROPERTY COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-move-loop-invariants>)
  if(APPLE) # every Mac has f16 and dot products, and Zig takes no -march. SME2 is left out
    set_property(SOURCE ${microkernels}/i8mm.c APPEND PROPERTY COMPILE_OPTIONS -Xclang -target-feature -Xclang +i8mm)
    return()
  endif()
  set_property(SOURCE ${microkernels}/fp16.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+fp16)
  set_property(SOURCE ${microkernels}/dotprod.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  set_property(SOURCE ${microkernels}/i8mm.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod+i8mm)
  # A core may have SME2 without SVE, and Clang can be told so from release 19. An NDK's is a snapshot of its
  # release, hence the trial. Code in streaming mode must call nothing, which rules out run-time checks.
  set(sme2_options -march=armv8.2-a+fp16+sme2 -fno-sanitize=all -fno-stack-protector)
  if(CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 19 AND NOT COMPILES_SME2)
    block()
      set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
      try_compile(COMPILES_SME2 SOURCES ${microkernels}/sme2.c COMPILE_DEFINITIONS ${sme2_options} -DLAP_HAS_SME2
                  CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/include")
    endblock()
  endif()
  if(COMPILES_SME2)
    set_property(SOURCE ${microkernels}/sme2.c APPEND PROPERTY COMPILE_OPTIONS ${sme2_options})
    target_compile_definitions(lapilli PRIVATE LAP_HAS_SME2)
  endif()
endif()
