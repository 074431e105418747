#!/usr/bin/env bash
# Builds the Kotlin library for this machine: build/jvm/lapilli.jar, which has Kotlin's own libraries in it too, and
# dev.lapilli:lapilli-jvm in build/maven, which depends on them.
source "$(dirname "$0")/common.sh"
scripts/packages.sh jvm
source scripts/kotlin.sh

out=$PWD/build/jvm
rm -rf "$out/native"
build_native jvm "$out/native"

step "Compiling Kotlin"
compile_library "$out/classes" jvm ""
machine=$(uname -m)
mkdir -p "$out/classes/dev/lapilli/native"
mv "$out/native/lib" "$out/classes/dev/lapilli/native/$(uname -s)-${machine/arm64/aarch64}"
mv "$out/native/licenses" "$out/classes/META-INF/lapilli"
jar --create --file "$out/lapilli-jvm.jar" -C "$out/classes" .
publish "$out/lapilli-jvm.jar" lapilli-jvm

for library in "${runtime[@]}"; do (cd "$out/classes" && jar --extract --file "$library"); done
rm -rf "$out"/classes/META-INF/{MANIFEST.MF,versions}
jar --create --file "$out/lapilli.jar" --main-class dev.lapilli.Main -C "$out/classes" .
step "Built build/jvm/lapilli.jar"
