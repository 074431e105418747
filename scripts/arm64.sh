#!/usr/bin/env bash
# Unpacks arm64 builds of Mesa's GPU and NPU drivers, their mock kernels, the validation layer and musl into the cache,
# with an emulator for them. Nothing is installed. Debian 12 has no mock kernels, so they come from a later release.
source "$(dirname "$0")/common.sh"

suite=trixie-backports
packages=(mesa-vulkan-drivers mesa-opencl-icd mesa-teflon-delegate mesa-drm-shim vulkan-validationlayers musl-dev linux-libc-dev)
root=$cache/arm64

wanted="$suite ${packages[*]}"
[[ -f $root/unpacked && $(<"$root/unpacked") == "$wanted" ]] && exit 0

step "Unpacking arm64 drivers in $root"
mkdir -p "$cache"
work=$(mktemp -d "$cache/.arm64-XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,archives/partial,root}
touch "$work/status"

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
for name in "${suite%-backports}" "$suite"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:-http://deb.debian.org/debian} $name main"
done >"$work/sources.list"

host=$(dpkg --print-architecture)
apt=(apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
    -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work"
    -o Dir::State::extended_states="$work/extended" -o APT::Sandbox::User="$(id -un)"
    -o APT::Architecture=arm64 -o APT::Architectures="arm64,$host")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends -t "$suite" "${packages[@]}" >/dev/null
(cd "$work" && "${apt[@]}" download "qemu-user:$host/$suite")

for package in "$work"/archives/*.deb; do
    [[ ${package##*/} =~ python3 ]] || dpkg -x "$package" "$work/root"
done
dpkg --fsys-tarfile "$work"/qemu-user_*.deb | tar -x -C "$work/root" ./usr/bin/qemu-aarch64
[[ -e $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
find "$work/root" -lname '/*' | while read -r link; do ln -sfnr "$work/root$(readlink "$link")" "$link"; done
rm -rf "$work/root/usr/share/vulkan/implicit_layer.d"

echo "$wanted" >"$work/root/unpacked"
rm -rf "$root"
mv "$work/root" "$root"
