#!/usr/bin/env bash
# Installs what the tests need, and runs them on a Release build and then under ASan and UBSan.
source "$(dirname "$0")/common.sh"

# Tests skip without these.
fetch_peers() {
    scripts/arm64.sh || echo "The arm64 drivers could not be fetched, so their tests will skip." >&2
    if [[ ! -x $LLAMA_CPP_BIN/llama-perplexity && $LLAMA_CPP_BIN == "$cache"/* ]] && command -v micromamba >/dev/null; then
        step "Installing llama.cpp in ${LLAMA_CPP_BIN%/bin}"
        micromamba create --yes --quiet --prefix "${LLAMA_CPP_BIN%/bin}" --override-channels --channel conda-forge \
            'llama.cpp=*=cpu*' || echo "llama.cpp could not be installed, so its tests will skip." >&2
    fi
}

# The validation layer prints its findings and lets the program succeed, so the log is searched. Most shaders
# here run once, so lavapipe does not optimize them.
run_ctest() {
    LAPILLI_OPENCL="" GALLIVM_PERF=nopt VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation \
        VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT \
        ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$(nproc)"
    if grep -aE 'Validation (Error|Warning|Performance)|VUID-|SYNC-HAZARD|UNASSIGNED-' \
        "$1/Testing/Temporary/LastTest.log"; then
        echo "The Vulkan validation layer was not silent." >&2
        exit 1
    fi
}

# PRESET FOLDER [PYTEST OPTIONS]
run_tests() {
    step "Building preset $1"
    cmake --preset "$1"
    cmake --build --preset "$1"
    step "CTest in $2"
    run_ctest "$2"
    wait # for fetch_peers
    step "pytest in $2"
    # A file's tests stay in one process, since they share models and exports.
    LAPILLI_BUILD=$2 OMP_NUM_THREADS=1 "$venv/bin/pytest" --quiet --durations=10 \
        --numprocesses "$(nproc)" --maxprocesses 4 --dist loadfile --no-loadscope-reorder "${@:3}"
}

scripts/packages.sh test
scripts/venv.sh
export LLAMA_CPP_BIN=${LLAMA_CPP_BIN:-$cache/llama.cpp/bin}
fetch_peers &
run_tests test build

# A sanitizer's usual exit status is 1, which a test would take for an expected failure.
export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
export LSAN_OPTIONS="suppressions='$PWD/tests/lsan.supp':print_suppressions=0"
run_tests sanitize build-asan -m "not slow"
step "All tests passed"
