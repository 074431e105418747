# shellcheck shell=bash disable=SC2034,SC2154
# For scripts that compile against Android's API: $android_jar is the newest of the SDK that ANDROID_HOME names, or else
# Debian's. Only Debian 11 packages that and a dexer, so they are unpacked into the cache.

android_tools=$cache/android

fetch_android_tools() (
    [[ -d $android_tools ]] && exit
    step "Unpacking Android's API and dexer in $android_tools"
    source scripts/releases.sh
    open_releases bullseye
    (cd "$work/archives" && "${apt[@]}" download libandroid-23-java dalvik-exchange)
    unpack_into "$android_tools"
)

android_jar=$(find "${ANDROID_HOME:-/nonexistent}/platforms" -name android.jar 2>/dev/null | sort -V | tail -1 || true)
if [[ ! $android_jar ]]; then
    fetch_android_tools
    android_jar=$android_tools/usr/lib/android-sdk/platforms/android-23/android.jar
fi
