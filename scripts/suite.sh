#!/usr/bin/env bash
# Exports ExecuTorch's whole operator suite into the cache, and runs it on the CPU and on Vulkan.
# Options go to tests/python/support/operator_suite.py.
source "$(dirname "$0")/common.sh"

scripts/packages.sh test
scripts/venv.sh
step "Building"
cmake --preset release
cmake --build --preset release
step "The operator suite"
"$venv/bin/python" tests/python/support/operator_suite.py all --device cpu --device vulkan "$@"
