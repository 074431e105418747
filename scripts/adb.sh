#!/usr/bin/env bash
# Unpacks Android's adb and adbd into the cache, with their own C library. Debian 12 has no adbd.
source "$(dirname "$0")/common.sh"
source scripts/releases.sh

root=$cache/adb
mkdir -p "$cache"
exec 9>"$cache/.adb.lock" # several tests may ask at once
flock 9
[[ -d $root ]] && exit 0

step "Unpacking adb and adbd in $root"
architecture=$(dpkg --print-architecture) open_releases trixie
"${apt[@]}" install --yes --download-only --no-install-recommends adb adbd >/dev/null
unpack_into "$root"
