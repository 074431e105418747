# Models are reached through the public API alone. src/ is here for the utilities in base/, such as JSON.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.c)
add_library(tools_common STATIC ${common_sources})
target_include_directories(tools_common PUBLIC common ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tools_common PUBLIC lapilli text_libraries ${CMAKE_DL_LIBS} m)

# Each folder with a main.c is a program of that name.
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */main.c)
foreach(main ${mains})
  cmake_path(GET main PARENT_PATH name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(${name}_cli ${sources})
  set_target_properties(${name}_cli PROPERTIES OUTPUT_NAME ${name})
  target_include_directories(${name}_cli PRIVATE ${name})
  target_link_libraries(${name}_cli PRIVATE tools_common)
endforeach()

# Only libcurl's headers are used here: the library is loaded when a download needs it.
option(LAPILLI_DOWNLOADS "Download hf: models, if libcurl is found" ON)
if(LAPILLI_DOWNLOADS AND PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(CURL libcurl>=7.64)
endif()
if(LAPILLI_DOWNLOADS AND CURL_FOUND)
  target_compile_definitions(lapilli_cli PRIVATE LAP_HAVE_CURL)
  target_include_directories(lapilli_cli SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
endif()
