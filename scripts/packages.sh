#!/usr/bin/env bash
# Installs the missing Debian packages for one of: build, jvm, test, lint. Each includes those before it.
# None may start a daemon or a timer: scripts/unpack.sh has those that would.
source "$(dirname "$0")/common.sh"

build=(gcc libc6-dev make cmake ninja-build pkgconf glslc libvulkan-dev opencl-c-headers spirv-headers mesa-vulkan-drivers
    libpcre2-dev libutf8proc-dev libcurl4-openssl-dev libedit-dev libevent-dev libhttp-parser-dev libjpeg-dev libpng-dev libexif-dev ca-certificates)
jvm=()
if ! command -v javac >/dev/null; then jvm+=(default-jdk-headless); fi
test=(g++ libcmocka-dev vulkan-validationlayers vulkan-tools python3-venv openssh-client graphviz
    libpocl2 ocl-icd-libopencl1 oclgrind clang-19 dpkg-dev file groff-base strace time zsh junit4 aapt android-framework-res zipalign apksigner)
if [[ $(uname -m) == x86_64 ]]; then test+=(qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross); fi
lint=(clang-format clang-tidy shellcheck)

case ${1:-} in
build) wanted=("${build[@]}") ;;
jvm) wanted=("${build[@]}" ${jvm[@]+"${jvm[@]}"}) ;; # as a Mac's old bash needs it
test) wanted=("${build[@]}" "${jvm[@]}" "${test[@]}") ;;
lint) wanted=("${build[@]}" "${jvm[@]}" "${test[@]}" "${lint[@]}") ;;
*) echo "usage: $0 build|jvm|test|lint" >&2 && exit 2 ;;
esac

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so install its equivalents of these yourself: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "As root, run: apt-get install ${missing[*]}" >&2 && exit 1; }
    apt=(sudo "${apt[@]}")
fi
step "Installing ${missing[*]}"
"${apt[@]}" update || echo "Some package lists could not be updated; trying with the rest." >&2
# Without --no-remove, a cross compiler would silently displace gcc-multilib.
"${apt[@]}" install -y --no-remove --no-install-recommends "${missing[@]}"
