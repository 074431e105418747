#!/usr/bin/env bash
# Brings the tests' Python environment in line with tests/requirements.txt.
source "$(dirname "$0")/common.sh"

# Only its vocabulary file is used, so its dependencies are left out.
llama_models=llama-models==0.3.0
uv=uv==0.13.15

wanted="$(<tests/requirements.txt) $llama_models"
[[ -f $venv/installed && $(<"$venv/installed") == "$wanted" ]] && exit 0

step "Installing Python packages in $venv"
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"

# uv unpacks the 6 GB in a fraction of pip's time. But it does not read pip's settings, such as a mirror's address.
install() {
    "$venv/bin/uv" pip install --quiet --no-cache --python "$venv/bin/python" "$@" ||
        "$venv/bin/pip" install --quiet --no-compile --no-cache-dir --no-warn-conflicts "$@"
}
"$venv/bin/pip" install --quiet --no-compile --no-cache-dir "$uv"
install -r tests/requirements.txt
install --no-deps "$llama_models"
echo "$wanted" >"$venv/installed"
