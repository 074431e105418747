# shellcheck shell=bash disable=SC2034,SC2154
# For scripts that unpack packages of other Debian releases into the cache. Nothing is installed.

# Makes the folder $work, and the command `apt`, which knows only these releases and keeps its state there. It takes
# packages for $architecture, by default arm64.
open_releases() {
    mkdir -p "$cache"
    work=$(mktemp -d "$cache/.releases-XXXXXX")
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"/{lists/partial,archives/partial,root}
    touch "$work/status"

    local mirror name
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    for name; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:-http://deb.debian.org/debian} $name main"
    done >"$work/sources.list"

    host=$(dpkg --print-architecture)
    apt=(apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work"
        -o Dir::State::extended_states="$work/extended" -o APT::Sandbox::User="$(id -un)"
        -o APT::Architecture="${architecture:-arm64}" -o APT::Architectures="${architecture:-arm64},$host")
    "${apt[@]}" update
}

# Unpacks what is in $work/archives, and moves it to the folder that is named, as a root for qemu's -L.
unpack_into() {
    local package link
    for package in "$work"/archives/*.deb; do
        [[ ${package##*/} =~ python3 ]] || dpkg -x "$package" "$work/root"
    done
    [[ -e $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
    find "$work/root" -lname '/*' | while read -r link; do ln -sfnr "$work/root$(readlink "$link")" "$link"; done
    rm -rf "$work/root/usr/share/vulkan/implicit_layer.d" "$1"
    mv "$work/root" "$1"
}
