# PCRE2 and utf8proc, as the target text_libraries: the system's, or with LAPILLI_BUNDLE built from their releases.
add_library(text_libraries INTERFACE)
if(NOT LAPILLI_BUNDLE)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(TEXT_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40 libutf8proc)
  target_link_libraries(text_libraries INTERFACE PkgConfig::TEXT_LIBRARIES)
  return()
endif()

# Debian keeps the same archives. Without a network, set FETCHCONTENT_SOURCE_DIR_PCRE2 and _UTF8PROC.
include(FetchContent)
FetchContent_Declare(pcre2
  URL http://deb.debian.org/debian/pool/main/p/pcre2/pcre2_10.46.orig.tar.gz
      https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
  URL_HASH SHA256=8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07
  SOURCE_SUBDIR unused)
FetchContent_Declare(utf8proc
  URL http://deb.debian.org/debian/pool/main/u/utf8proc/utf8proc_2.9.0.orig.tar.gz
      https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
  URL_HASH SHA256=18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1
  SOURCE_SUBDIR unused)
FetchContent_MakeAvailable(pcre2 utf8proc)

# A function, so that its settings reach nothing else.
function(add_bundled_libraries)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  set(BUILD_SHARED_LIBS OFF)
  set(PCRE2_BUILD_PCRE2GREP OFF)
  set(PCRE2_BUILD_TESTS OFF)
  set(PCRE2_SHOW_REPORT OFF)
  set(PCRE2_SUPPORT_JIT ON)
  add_subdirectory(${pcre2_SOURCE_DIR} ${pcre2_BINARY_DIR} EXCLUDE_FROM_ALL SYSTEM)
  add_library(utf8proc STATIC ${utf8proc_SOURCE_DIR}/utf8proc.c)
  target_include_directories(utf8proc SYSTEM PUBLIC ${utf8proc_SOURCE_DIR})
  target_compile_definitions(utf8proc PUBLIC UTF8PROC_STATIC)
  target_compile_options(utf8proc PRIVATE -w)
  target_compile_options(pcre2-8-static PRIVATE -w)
endfunction()
add_bundled_libraries()
target_link_libraries(text_libraries INTERFACE pcre2-8-static utf8proc)
