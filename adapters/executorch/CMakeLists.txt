# The delegate for ExecuTorch's runtime. It is built where there is a C++ compiler and ExecuTorch's wheel.
option(LAPILLI_EXECUTORCH "Build the delegate for ExecuTorch's runtime, if its wheel is found" ON)
set(LAPILLI_PYTHON "" CACHE FILEPATH "The Python that has ExecuTorch; by default python3, or else the tests'")
if(NOT LAPILLI_EXECUTORCH OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache "$ENV{HOME}/.cache")
endif()
set(pythons python3 "${cache}/lapilli-dev/venv/bin/python")
if(LAPILLI_TESTS) # they load it into that Python's ExecuTorch
  list(REVERSE pythons)
endif()
if(SKBUILD) # pip isolates a build with PYTHONPATH; without it, its Python sees what is installed
  set(pythons "${Python_EXECUTABLE}")
  unset(ENV{PYTHONPATH})
endif()
if(LAPILLI_PYTHON)
  set(pythons "${LAPILLI_PYTHON}")
endif()

# Nothing of this is cached, so a later configuration finds a wheel that has been installed since. pip writes
# RECORD last.
set(locate [[
from importlib.metadata import distribution
wheel = distribution("executorch")
assert wheel.files and tuple(map(int, wheel.version.split(".")[:2])) >= (1, 5)
print(wheel.locate_file("executorch"), end="")
]])
foreach(python ${pythons})
  execute_process(COMMAND "${python}" -c "${locate}" OUTPUT_VARIABLE wheel ERROR_QUIET)
  if(wheel AND EXISTS "${wheel}/lib/libexecutorch.so")
    break()
  endif()
  set(wheel "")
endforeach()
if(NOT wheel)
  message(STATUS "No wheel of ExecuTorch 1.5 or later was found, so its delegate is not built")
  return()
endif()

include(CheckLanguage)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE) # look again
endif()
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "No C++ compiler was found, so the delegate for ExecuTorch is not built")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes -Wmissing-prototypes) # which are about C
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

include("${wheel}/share/cmake/executorch-config.cmake")
add_library(executorch_headers INTERFACE)
target_include_directories(executorch_headers SYSTEM INTERFACE ${EXECUTORCH_INCLUDE_DIRS})
target_compile_definitions(executorch_headers INTERFACE ${EXECUTORCH_COMPILE_DEFINITIONS})

add_library(lapilli_executorch SHARED arguments.cpp backend.cpp group.cpp report.cpp settings.cpp)
target_include_directories(lapilli_executorch PUBLIC include ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lapilli_executorch PRIVATE lapilli_shared executorch_headers "${wheel}/lib/libexecutorch.so")
target_link_options(lapilli_executorch PRIVATE LINKER:-z,nodelete) # ExecuTorch cannot forget a back end
set_target_properties(lapilli_executorch PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN
                      PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/include/lapilli_executorch.h)

if(LAPILLI_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/executorch_app ${PROJECT_BINARY_DIR}/tests/executorch_app)
endif()
