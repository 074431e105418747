# The native part of the Kotlin library: all of Lapilli behind the functions of dev.lapilli.Native.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lapilli_jni SHARED ${sources})
target_include_directories(lapilli_jni PRIVATE ${PROJECT_SOURCE_DIR}/src) # for base/
target_compile_options(lapilli_jni PRIVATE -Wno-missing-prototypes) # the VM finds the functions by name
target_link_libraries(lapilli_jni PRIVATE lapilli)
if(NOT ANDROID) # whose sysroot has jni.h. FindJNI would look only for the JDKs that it knows of
  execute_process(COMMAND java -XshowSettings:properties -version ERROR_VARIABLE settings COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE ".*java\\.home = ([^\n]*).*" "\\1" java_home "${settings}")
  string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
  target_include_directories(lapilli_jni SYSTEM PRIVATE ${java_home}/include ${java_home}/include/${system})
endif()

install(TARGETS lapilli_jni DESTINATION lib COMPONENT jni EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION licenses COMPONENT jni EXCLUDE_FROM_ALL)
if(LAPILLI_BUNDLE)
  install(FILES ${pcre2_SOURCE_DIR}/LICENCE.md DESTINATION licenses RENAME LICENSE.pcre2 COMPONENT jni EXCLUDE_FROM_ALL)
  install(FILES ${utf8proc_SOURCE_DIR}/LICENSE.md DESTINATION licenses RENAME LICENSE.utf8proc COMPONENT jni EXCLUDE_FROM_ALL)
endif()
