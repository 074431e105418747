#!/usr/bin/env bash
# Unpacks an arm64 Python with LiteRT into the cache, as the peer of `bench/arm_cycles.py` on .tflite files.
source "$(dirname "$0")/common.sh"
source scripts/releases.sh

step "Unpacking LiteRT for arm64 in $cache/arm64-litert"
open_releases bookworm
(cd "$work/archives" && "${apt[@]}" download python3.11-minimal libpython3.11-minimal libpython3.11-stdlib \
    libc6 libstdc++6 libgcc-s1 libexpat1 libffi8 libssl3 zlib1g)
for package in "$work"/archives/*python3*.deb; do dpkg -x "$package" "$work/root"; done
mapfile -t wheels < <(grep -oE '^(ai-edge-litert|numpy)==[0-9.]+' tests/requirements.txt)
"$venv/bin/pip" install --quiet --no-cache-dir --no-deps --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
    --target "$work/root/usr/lib/python3/dist-packages" "${wheels[@]}"
unpack_into "$cache/arm64-litert"
