# CPack runs this on the installed files, to put them as Debian expects.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
if(CPACK_GENERATOR STREQUAL DEB)
  file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
  file(RENAME "${share}/doc/lapilli/LICENSE" "${share}/doc/lapilli/copyright")
  if(EXISTS "${share}/man/man1/lapilli.1")
    execute_process(COMMAND gzip -9n "${share}/man/man1/lapilli.1" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()
