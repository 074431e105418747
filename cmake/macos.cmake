# Compiles for a Mac on another system, with the Zig whose folder ZIG_HOME names. It has macOS's headers and a linker.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig $ENV{ZIG_HOME}/zig)
if(NOT EXISTS ${zig})
  message(FATAL_ERROR "Set ZIG_HOME to a folder with zig in it, such as PyPI's package ziglang.")
endif()
set(CMAKE_C_COMPILER ${zig} cc -target aarch64-macos)
set(CMAKE_C_ARCHIVE_CREATE "${zig} ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_APPEND ${CMAKE_C_ARCHIVE_CREATE})
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_INSTALL_NAME_TOOL true) # Apple's own, and only for installing
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
