# Stands in for an NDK: an arm64 compiler with musl, which like bionic is not glibc and has no other library beside it.
# ARM64_ROOT in the environment is the folder that scripts/arm64.sh fills.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(ANDROID TRUE)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(root $ENV{ARM64_ROOT})
set(musl ${root}/usr/lib/aarch64-linux-musl)
file(READ ${musl}/musl-gcc.specs specs)
string(REGEX REPLACE "(/usr/(lib|include)/aarch64-linux-musl)" "${root}\\1" specs "${specs}")
file(WRITE ${CMAKE_BINARY_DIR}/musl.specs "${specs}")
find_program(javac javac REQUIRED)
file(REAL_PATH ${javac} javac)
string(REPLACE /bin/javac /include jni ${javac}) # a real sysroot has jni.h
set(CMAKE_C_FLAGS_INIT "-specs=${CMAKE_BINARY_DIR}/musl.specs -mno-outline-atomics -isystem ${jni} -isystem ${jni}/linux")

set(CMAKE_FIND_ROOT_PATH ${musl})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
