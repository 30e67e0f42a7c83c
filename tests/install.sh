#!/bin/bash
# Installs from the tarball and from a clone, and builds a user's program against each.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
unset LD_LIBRARY_PATH MAKEFLAGS MAKELEVEL TESTS

# install_from SOURCE PREFIX. The source is deleted, so that nothing can lean on it.
install_from() {
    mkdir "$1/out" && cd "$1/out" && ../configure --quiet --prefix="$2" CFLAGS=-O0 &&
        make --silent -j"$(nproc)" install && cd "$scratch" && rm -rf "$1"
}

from_tarball() {
    make --silent dist && tar -xf tutti-*.tar.gz -C "$scratch" && rm tutti-*.tar.gz &&
        install_from "$scratch"/tutti-* "$scratch/from-tarball"
}

from_clone() {
    git -c safe.directory='*' clone --quiet "$tests/.." "$scratch/clone" &&
        "$scratch/clone/autogen.sh" && install_from "$scratch/clone" "$scratch/from-clone"
}

# runs_hello PREFIX COMPILER...
runs_hello() {
    local flags
    read -ra flags <<<"$(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs tutti)"
    "${@:2}" -Wall -Wextra -Wpedantic -Werror "$tests/outside/hello.c" "${flags[@]}" \
        -o "$scratch/hello" &&
        lines 3 "of 3: sum 6$" launch 3 LD_LIBRARY_PATH="$1/lib" "$scratch/hello"
}

links_statically() {
    local flags
    read -ra flags <<<"$(pkg-config --libs pmix hwloc)"
    ! nm --extern-only --defined-only "$1/lib/libtutti.a" | grep -E ' [A-Z] ' | grep -v ' tutti_' &&
        cc -I"$1/include" "$tests/outside/hello.c" "$1/lib/libtutti.a" "${flags[@]}" -lm \
            -o "$scratch/hello" && lines 2 "of 2: sum 3$" launch 2 "$scratch/hello"
}

configure_without_packages() {
    mkdir "$scratch/bare" && cd "$scratch/bare" && cp -r "$tests"/../{configure,build-aux,include} . &&
        PKG_CONFIG_LIBDIR=/nonexistent ./configure --quiet
}

check "installs from the tarball" from_tarball
check "a C program builds with pkg-config, and runs" runs_hello "$scratch/from-tarball" cc -std=c99
check "so does a C++ program" runs_hello "$scratch/from-tarball" c++ -x c++
check "libtutti.a links, and offers only tutti_ names" links_statically "$scratch/from-tarball"
check "the installed benchmark runs" launch 2 "$scratch/from-tarball/bin/tutti-bench" -e 64
if [ -e "$tests/../.git" ]; then
    check "installs from a clone" from_clone
    check "a C program builds against that, and runs" runs_hello "$scratch/from-clone" cc
else
    skip "installs from a clone" "this is no git checkout"
fi
check "configure names a missing package" says 1 "install libpmix-dev" configure_without_packages
finish
