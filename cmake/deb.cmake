# The Debian package that `cpack` makes.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Lapilli authors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It reads GGUF files, Hugging Face folders and ExecuTorch programs.
This package has the programs, the C library and its headers.")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/triggers)

# These are loaded when a command needs them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "ca-certificates, libcurl4, libedit2, libssl3, libevent-core-2.1-7, libvulkan1, mesa-vulkan-drivers | vulkan-icd, \
libjpeg62-turbo | libjpeg-turbo8, libpng16-16, libexif12")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS ocl-icd-libopencl1)
if(NOT LAPILLI_BUNDLE)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libpcre2-dev, libutf8proc-dev") # for static linking
endif()

if(CMAKE_CROSSCOMPILING) # dpkg knows only the host's libraries, so the compiler is asked about its own
  execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include features.h -x c /dev/null
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  string(REGEX MATCH "define __GLIBC_MINOR__ ([0-9]+)" is_glibc "${macros}")
  if(NOT is_glibc OR NOT TARGET_IS_AARCH64 OR NOT LAPILLI_BUNDLE)
    return()
  endif()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.${CMAKE_MATCH_1})")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
