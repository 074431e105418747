#!/usr/bin/env bash
# Checks format, compiler warnings and static analysis, for C, Python, Kotlin and these scripts.
source "$(dirname "$0")/common.sh"

c_folders=(adapters examples include kotlin src tests tools)

scripts/packages.sh lint
scripts/venv.sh & # mostly a download, so it runs beside the C checks
python_ready=$!

step "clang-format"
find "${c_folders[@]}" \( -name '*.[ch]' -o -name '*.cpp' \) -print0 | xargs -0 clang-format --dry-run --Werror

step "Building with -Werror"
cmake --preset test -DLAPILLI_WERROR=ON -DLAPILLI_JNI=ON
cmake --build --preset test

step "clang-tidy"
# At its default depth the analyzer alone takes five minutes of a core.
depth=(--extra-arg-before={-Xclang,-analyzer-config,-Xclang,max-nodes=30000})
# Some files are compiled by their tests, and are not in the build's database.
find "${c_folders[@]}" -name '*.c' -print0 |
    xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p build --extra-arg="-I$PWD/src" "${depth[@]}" 2>&1 |
    sed '/warnings\? generated/d'

step "ktlint"
source scripts/kotlin.sh
fetch_kotlin
java -jar "$tools/libexec/ktlint/ktlint-cli-all.jar" --relative 'kotlin/**/*.kt' 'examples/**/*.kt' 'examples/**/*.kts'

step "shellcheck, ruff and mypy"
shellcheck --external-sources --source-path=SCRIPTDIR scripts/*.sh .ci/run packaging/manual.sh packaging/completions/lapilli
wait "$python_ready"
"$venv/bin/ruff" check
"$venv/bin/ruff" format --check
"$venv/bin/mypy"
