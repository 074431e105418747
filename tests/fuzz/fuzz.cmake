# Each fuzz_NAME.c is a target. It is linked to libFuzzer, or else to the seeded mutation driver.
option(LAPILLI_FUZZ "Build the fuzz targets with libFuzzer (needs Clang)" OFF)

if(LAPILLI_FUZZ)
  target_compile_definitions(lapilli PRIVATE LAP_FUZZING)
  target_compile_options(lapilli PUBLIC -fsanitize=fuzzer-no-link)
  target_link_options(lapilli PUBLIC -fsanitize=fuzzer-no-link)
endif()

add_library(fuzz_support STATIC fuzz/scratch.c $<$<NOT:$<BOOL:${LAPILLI_FUZZ}>>:fuzz/driver.c>)
target_include_directories(fuzz_support PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

file(GLOB targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_test_program(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support lapilli)
  target_link_options(${name} PRIVATE $<$<BOOL:${LAPILLI_FUZZ}>:-fsanitize=fuzzer>)
endforeach()
target_link_libraries(fuzz_npy PRIVATE tools_common)
target_link_libraries(fuzz_labels PRIVATE pictures)
target_link_libraries(fuzz_picture PRIVATE pictures)
