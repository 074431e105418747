#!/usr/bin/env bash
# Installs what the tests need, and runs the tiers that are named, in order:
#
#     quick      the tests of every change, on a Release build; the default
#     sanitize   the same under ASan and UBSan
#     platforms  the Kotlin library and the sample app, and the builds for Android, for macOS and with Clang
#     slice=N    a part of the rest; any 24 numbers in a row cover it, but for the `huge` tests
#     all        every test, and then `sanitize`
source "$(dirname "$0")/common.sh"

# Tests skip without these, and in CI they fail.
fetch_llama_cpp() {
    if [[ ! -x $LLAMA_CPP_BIN/llama-perplexity && $LLAMA_CPP_BIN == "$cache"/* ]] && command -v micromamba >/dev/null; then
        step "Installing llama.cpp in ${LLAMA_CPP_BIN%/bin}"
        micromamba create --yes --quiet --prefix "${LLAMA_CPP_BIN%/bin}" --override-channels --channel conda-forge \
            'llama.cpp=*=cpu*' || echo "llama.cpp could not be installed." >&2
    fi
}

fetch_mobile_drivers() { scripts/arm64.sh || echo "The arm64 drivers could not be fetched." >&2; }

build() {
    step "Building preset $1"
    cmake --preset "$1"
    cmake --build --preset "$1"
}

# The validation layer prints its findings and lets the program succeed, so the log is searched. Most shaders
# here run once, so lavapipe does not optimize them.
run_ctest() {
    step "CTest in $*"
    LAPILLI_OPENCL="" GALLIVM_PERF=nopt VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation \
        VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT \
        ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$(nproc)" "${@:2}"
    if grep -aE 'Validation (Error|Warning|Performance)|VUID-|SYNC-HAZARD|UNASSIGNED-' \
        "$1/Testing/Temporary/LastTest.log"; then
        echo "The Vulkan validation layer was not silent." >&2
        exit 1
    fi
}

# A file's tests stay in one process, since they share models and exports.
run_pytest() {
    wait # for what is being fetched
    step "pytest in $*"
    LAPILLI_BUILD=$1 OMP_NUM_THREADS=1 "$venv/bin/pytest" --quiet --durations=10 \
        --numprocesses "$(nproc)" --maxprocesses 4 --dist loadfile --no-loadscope-reorder "${@:2}"
}

quick() {
    build "$1"
    run_ctest "$2" --label-exclude slow
    run_pytest "$2" -m "not slow"
}

# A sanitizer's usual exit status is 1, which a test would take for an expected failure.
sanitize() {
    ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 \
        LSAN_OPTIONS="suppressions='$PWD/tests/lsan.supp':print_suppressions=0" quick sanitize build-asan
}

platforms() {
    fetch_mobile_drivers &
    build test
    LAPILLI_FULL=1 run_pytest build tests/python/platforms
}

slice() {
    step "A slice of the slower tests, which \`$0 slice=$1\` runs again"
    fetch_mobile_drivers &
    build test
    run_ctest build --label-regex slow --tests-information "$(($1 % 4 + 1)),,4"
    LAPILLI_SLICE=$1 run_pytest build
}

all() {
    fetch_mobile_drivers &
    build test
    run_ctest build
    LAPILLI_FULL=1 run_pytest build
    sanitize
}

for tier; do
    [[ $tier =~ ^(quick|sanitize|platforms|all|slice=(0|[1-9][0-9]{0,8}))$ ]] || { echo "usage: $0 [quick|sanitize|platforms|slice=N|all]..." >&2 && exit 2; }
done
scripts/packages.sh test
scripts/venv.sh
export LLAMA_CPP_BIN=${LLAMA_CPP_BIN:-$cache/llama.cpp/bin}
fetch_llama_cpp &
for tier in "${@:-quick}"; do
    case $tier in
    quick) quick test build ;;
    sanitize) sanitize ;;
    platforms) platforms ;;
    slice=*) slice "${tier#*=}" ;;
    all) all ;;
    esac
done
step "All tests passed"
