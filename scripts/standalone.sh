#!/usr/bin/env bash
# Fails unless each program named could run alone on a phone: position-independent arm64 code, aligned for
# pages of 16 KiB, that needs no library but the C library.
set -euo pipefail
export LC_ALL=C

fail() { echo "$program $*" >&2 && exit 1; }

for program in "$@"; do
    facts=$(readelf --wide --file-header --program-headers --dynamic "$program")
    grep -q 'Machine: *AArch64' <<<"$facts" || fail "is not for arm64"
    grep -q 'Type: *DYN' <<<"$facts" || fail "is not position-independent"
    while read -r alignment; do
        ((alignment >= 16384)) || fail "has a segment aligned to $alignment"
    done < <(awk '$1 == "LOAD" {print $NF}' <<<"$facts")
    while read -r library; do
        [[ $library =~ ^(lib(c|m|dl)\.so|ld-linux) ]] || fail "needs $library"
    done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$facts")
done
