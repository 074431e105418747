# The server's HTTP parser, as the target http_parser if it can be had. It is small, and is linked in so that the
# program needs no more to start. Termux and Homebrew have no package of it.
if(LAPILLI_BUNDLE OR APPLE OR CMAKE_SYSTEM_NAME STREQUAL Android)
  include(FetchContent)
  FetchContent_Declare(http_parser
    URL http://deb.debian.org/debian/pool/main/h/http-parser/http-parser_2.9.4.orig.tar.gz
        https://github.com/nodejs/http-parser/archive/refs/tags/v2.9.4.tar.gz
    URL_HASH SHA256=467b9e30fd0979ee301065e70f637d525c28193449e1b13fbcb1b1fab3ad224f)
  FetchContent_MakeAvailable(http_parser)
  add_library(http_parser STATIC EXCLUDE_FROM_ALL ${http_parser_SOURCE_DIR}/http_parser.c)
  target_include_directories(http_parser SYSTEM PUBLIC ${http_parser_SOURCE_DIR})
  target_compile_definitions(http_parser PRIVATE HTTP_PARSER_STRICT=0) # as distributions build it
  target_compile_options(http_parser PRIVATE -w)
else()
  find_library(HTTP_PARSER_LIBRARY NAMES libhttp_parser.a http_parser)
  if(HTTP_PARSER_LIBRARY)
    add_library(http_parser INTERFACE)
    target_link_libraries(http_parser INTERFACE ${HTTP_PARSER_LIBRARY})
  endif()
endif()
