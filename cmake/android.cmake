# The toolchain file of the NDK that ANDROID_NDK names, as a CMake variable or in the environment.
if(NOT ANDROID_NDK)
  set(ANDROID_NDK "$ENV{ANDROID_NDK}" CACHE PATH "The NDK's folder" FORCE) # for builds from another shell
endif()
if(NOT EXISTS "${ANDROID_NDK}/build/cmake/android.toolchain.cmake")
  message(FATAL_ERROR "Set ANDROID_NDK to the folder of an Android NDK, r26 or later. It is \"${ANDROID_NDK}\".")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_NDK)
include("${ANDROID_NDK}/build/cmake/android.toolchain.cmake")
