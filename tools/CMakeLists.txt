file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS lapilli/*.c)
add_executable(lapilli_cli ${tool_sources})
set_target_properties(lapilli_cli PROPERTIES OUTPUT_NAME lapilli)
# Models are reached through the public API alone. src/ is here for the utilities in base/, such as JSON.
target_include_directories(lapilli_cli PRIVATE lapilli ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lapilli_cli PRIVATE lapilli PkgConfig::TEXT_LIBRARIES ${CMAKE_DL_LIBS} m)

# Only libcurl's headers are used here: the library is loaded when a download needs it.
option(LAPILLI_DOWNLOADS "Download hf: models, if libcurl is found" ON)
pkg_check_modules(CURL libcurl>=7.64)
if(LAPILLI_DOWNLOADS AND CURL_FOUND)
  target_compile_definitions(lapilli_cli PRIVATE LAP_HAVE_CURL)
  target_include_directories(lapilli_cli SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
endif()

add_executable(generate ${PROJECT_SOURCE_DIR}/examples/generate.c)
target_link_libraries(generate PRIVATE lapilli)
set_target_properties(generate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
