# Keeps a Release build small. These folders run once for a model, a turn or a request, and have no hot loops.
if(NOT CMAKE_BUILD_TYPE STREQUAL Release OR LAPILLI_SANITIZE)
  return()
endif()
set(cold_folders src/backend/gpu/opencl/translate src/verify/repro src/verify/conformance src/import/ops/aten src/model
                 src/import/tflite src/text/jinja tools)
list(TRANSFORM cold_folders APPEND /*.c)
file(GLOB_RECURSE cold_sources ${cold_folders})
set_property(SOURCE ${cold_sources} DIRECTORY . tools APPEND PROPERTY COMPILE_OPTIONS -Os)

# Nothing unwinds through C here, and with -g a debugger has tables of its own.
foreach(target lapilli tools_common pictures lapilli_cli)
  target_compile_options(${target} PRIVATE -fno-asynchronous-unwind-tables -fno-unwind-tables)
endforeach()
