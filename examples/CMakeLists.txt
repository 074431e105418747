set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

foreach(name classify copy generate)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE lapilli m)
endforeach()

target_link_libraries(classify PRIVATE pictures) # the `lapilli` program's own

# As a C initializer.
add_custom_command(
  OUTPUT copy.inc
  COMMAND ${GLSLC} --target-env=vulkan1.1 -O -mfmt=c -o copy.inc ${CMAKE_CURRENT_SOURCE_DIR}/copy.comp
  DEPENDS copy.comp
  VERBATIM)
target_sources(copy PRIVATE copy.inc)
target_include_directories(copy PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(copy_v3d copy_v3d.c) # it needs nothing of Lapilli
