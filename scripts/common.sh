# shellcheck shell=bash disable=SC2034
# The start of every script: stop at the first failure, and work from the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lapilli-dev
venv=$cache/venv
# Importing PyTorch takes three times as long if each process must compile it again.
unset PYTHONDONTWRITEBYTECODE

step() { printf '\n== %s (%d s)\n' "$*" "$SECONDS"; }
