# shellcheck shell=bash disable=SC2034,SC2154
# For scripts that compile Kotlin. KOTLIN_HOME names a release of the compiler, 2.1 or later; otherwise micromamba
# brings one into the cache.

tools=$cache/kotlin-2.3.20
version=$(sed -n 's/^project(lapilli VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)

fetch_kotlin() {
    [[ -x $tools/bin/ktlint ]] && return
    command -v micromamba >/dev/null || { echo "Install micromamba, or set KOTLIN_HOME to a Kotlin compiler." >&2 && exit 1; }
    step "Installing Kotlin in $tools"
    micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge --no-deps kotlin=2.3.20 ktlint=1.8.0
}

[[ ${KOTLIN_HOME:-} ]] || fetch_kotlin
kotlin_home=${KOTLIN_HOME:-$tools/libexec/kotlin}
runtime=("$kotlin_home"/lib/{kotlin-stdlib,kotlinx-coroutines-core-jvm}.jar)

# compile OUTPUT CLASSPATH SOURCE... The code suits Kotlin 2.0 and Java 8, and needs no desugaring on Android.
# For one short run, the VM's quick compiler alone is the faster.
compile() {
    rm -rf "$1"
    JAVA_OPTS="-Xmx2g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" "$kotlin_home/bin/kotlinc" -d "$1" -classpath "${runtime[1]}${2:+:$2}" \
        -Werror -Xsuppress-version-warnings -language-version 2.0 -api-version 2.0 -Xjdk-release=1.8 \
        -Xlambdas=class -Xsam-conversions=class "${@:3}"
}

# compile_library OUTPUT PLATFORM CLASSPATH
compile_library() { compile "$1" "$3" -Xexplicit-api=strict -module-name lapilli kotlin/common "kotlin/$2"; }

# build_native PRESET FOLDER leaves lib/ and licenses/ in the folder.
build_native() {
    step "Building the native library of preset $1"
    cmake --preset "$1" -DLAPILLI_JNI=ON --log-level=WARNING
    cmake --build --preset "$1" --target lapilli_jni
    cmake --install "build/$1" --component jni --prefix "$2" --strip
}

# publish FILE ARTIFACT puts it in the Maven repository build/maven, with a POM.
publish() {
    local folder=build/maven/dev/lapilli/$2/$version
    mkdir -p "$folder"
    cp "$1" "$folder/$2-$version.${1##*.}"
    sed -e "s/@ARTIFACT@/$2/" -e "s/@VERSION@/$version/" -e "s/@PACKAGING@/${1##*.}/" kotlin/pom.xml.in >"$folder/$2-$version.pom"
}
