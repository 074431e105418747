#!/usr/bin/env bash
# Builds the Kotlin library for Android, with the NDK that ANDROID_NDK names: build/android/lapilli.aar, and the same as
# dev.lapilli:lapilli-android in build/maven. ABIS lists the processors.
source "$(dirname "$0")/common.sh"
[[ -d ${ANDROID_NDK:-} ]] || { echo "Set ANDROID_NDK to the folder of an Android NDK, r26 or later." >&2 && exit 1; }
scripts/packages.sh jvm
source scripts/kotlin.sh
source scripts/android_api.sh

out=$PWD/build/android
rm -rf "$out/aar" "$out/native"
mkdir -p "$out/aar/jni"
for abi in ${ABIS:-arm64-v8a x86_64}; do
    build_native "android-$abi" "$out/native"
    mv "$out/native/lib" "$out/aar/jni/$abi"
done

step "Compiling Kotlin"
compile_library "$out/classes" android "$android_jar"
mv "$out/native/licenses" "$out/classes/META-INF/lapilli"
jar --create --file "$out/aar/classes.jar" -C "$out/classes" .
cp kotlin/android/{AndroidManifest.xml,proguard.txt} "$out/aar"
touch "$out/aar/R.txt"
jar --create --file "$out/lapilli.aar" --no-manifest -C "$out/aar" .
publish "$out/lapilli.aar" lapilli-android
step "Built build/android/lapilli.aar"
