# Builds for Android with the real NDK and Gradle, which the other tests have only stand-ins for.
name: Android
on: [push, pull_request]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04 # its image has an NDK, in ANDROID_NDK
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y glslc ninja-build libvulkan-dev opencl-c-headers spirv-headers
      - run: cmake --preset android-arm64-v8a && cmake --build --preset android-arm64-v8a
      - run: scripts/standalone.sh build/android-arm64-v8a/bin/lapilli build/android-arm64-v8a/bin/llama_main build/android-arm64-v8a/lib/liblapilli.so
      - run: cmake --preset android-x86_64 && cmake --build --preset android-x86_64
      - uses: mamba-org/setup-micromamba@v2 # for Kotlin
        with:
          init-shell: none
      - run: make aar && scripts/standalone.sh build/android/aar/jni/arm64-v8a/liblapilli_jni.so
      - uses: gradle/actions/setup-gradle@v4
        with:
          gradle-version: 8.14.3
      - run: gradle --project-dir examples/android assembleRelease
      - uses: actions/upload-artifact@v4
        with:
          name: lapilli-android-app
          path: |
            build/maven
            examples/android/app/build/outputs/apk/release/*.apk
      - uses: actions/upload-artifact@v4
        with:
          name: lapilli-android-arm64-v8a
          path: |
            build/android-arm64-v8a/bin
            build/android-arm64-v8a/lib
