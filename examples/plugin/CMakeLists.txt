# A project of its own, which needs only lapilli/plugin.h:
#     cmake -B build -DLAPILLI_INCLUDE=PATH/include && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(example_plugin LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_path(LAPILLI_INCLUDE lapilli/plugin.h HINTS ${CMAKE_CURRENT_SOURCE_DIR}/../../include)

add_library(example MODULE example.c)
target_include_directories(example PRIVATE ${LAPILLI_INCLUDE})
target_link_libraries(example PRIVATE m)
set_target_properties(example PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
