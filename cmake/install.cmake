# What `cmake --install` installs.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

install(TARGETS lapilli lapilli_shared lapilli_cli llama_main_cli executor_runner_cli)
if(TARGET lapilli_executorch) # only on request, since it is tied to one ExecuTorch
  install(TARGETS lapilli_executorch COMPONENT executorch EXCLUDE_FROM_ALL)
endif()
install(DIRECTORY include/lapilli TYPE INCLUDE)
install(FILES LICENSE README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES ${packaging}/completions/lapilli DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${packaging}/completions/_lapilli DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${packaging}/completions/lapilli.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# What the static library needs after it. The files below each define `libdir` from where they lie.
set(private_libraries ${TEXT_LIBRARIES_LDFLAGS})
if(LAPILLI_BUNDLE)
  install(FILES $<TARGET_FILE:pcre2-8-static> $<TARGET_FILE:utf8proc> DESTINATION ${CMAKE_INSTALL_LIBDIR}/lapilli)
  install(FILES ${pcre2_SOURCE_DIR}/LICENCE.md TYPE DOC RENAME LICENSE.pcre2)
  if(TARGET http_parser)
    FetchContent_GetProperties(http_parser)
    install(FILES ${http_parser_SOURCE_DIR}/LICENSE-MIT TYPE DOC RENAME LICENSE.http-parser)
  endif()
  install(FILES ${utf8proc_SOURCE_DIR}/LICENSE.md TYPE DOC RENAME LICENSE.utf8proc)
  set(private_libraries [[${libdir}/lapilli/libpcre2-8.a]] [[${libdir}/lapilli/libutf8proc.a]])
endif()
list(APPEND private_libraries -pthread -ldl -lm)
list(JOIN private_libraries " " private_flags)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE includedir_from_libdir)
configure_file(${packaging}/lapilli.pc.in ${generated}/lapilli.pc @ONLY)
configure_file(${packaging}/lapilli-config.cmake.in ${generated}/lapilli-config.cmake @ONLY)
write_basic_package_version_file(${generated}/lapilli-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/lapilli.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${generated}/lapilli-config.cmake ${generated}/lapilli-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lapilli)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(
    OUTPUT ${generated}/lapilli.1
    COMMAND sh ${packaging}/manual.sh ${generated}/lapilli.1 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:lapilli_cli>
    DEPENDS ${packaging}/manual.sh lapilli_cli
    COMMENT "Writing the man page"
    VERBATIM)
  add_custom_target(manual ALL DEPENDS ${generated}/lapilli.1)
  install(FILES ${generated}/lapilli.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
else()
  message(STATUS "No emulator can run the program here, so there will be no man page")
endif()
