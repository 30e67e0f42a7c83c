# What the scripts in this folder share.
# shellcheck shell=bash
set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config libpmix-dev libhwloc-dev
    libibverbs-dev librdmacm-dev libcmocka-dev libopenmpi-dev openmpi-bin)

# install_packages [PACKAGE...]: these and those of the build, if any are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here, so this relies on the likes of: ${build_packages[*]} $*" >&2
        return
    fi
    local missing=() as_root=()
    for package in "${build_packages[@]}" "$@"; do
        if ! dpkg-query --show --showformat '${Status}\n' "$package" 2>/dev/null |
            grep -q 'ok installed'; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "== Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# build NAME [CONFIGURE-OPTION...]: builds in build/NAME, and stays there.
build() {
    echo "== Building in build/$1"
    [ -e "$top/configure" ] || "$top/autogen.sh"
    mkdir -p "$top/build/$1"
    cd "$top/build/$1"
    [ -e Makefile ] || "$top/configure" --quiet --disable-static "${@:2}"
    make --silent -j"$(nproc)" >/dev/null
}

# install_from_conda NAME PACKAGE...: into $conda/NAME, if there is a micromamba to do it.
conda=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-mpis
install_from_conda() {
    [ ! -d "$conda/$1/bin" ] || return 0
    if command -v micromamba >/dev/null; then
        echo "== Installing ${*:2} from conda-forge"
        micromamba create --quiet --yes --prefix "$conda/$1" --channel conda-forge "${@:2}" >/dev/null
    else
        echo "There is no micromamba here, so what needs conda-forge's ${*:2} is skipped." >&2
    fi
}

install_pytorch() {
    install_from_conda pytorch python=3.13 pytorch-cpu=2.14 numpy pip setuptools mypy types-setuptools
}
