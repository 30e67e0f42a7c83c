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
    make --silent dist && tar -xvf tutti-*.tar.gz -C "$scratch" >"$scratch/packed" && rm tutti-*.tar.gz &&
        install_from "$scratch"/tutti-* "$scratch/from-tarball"
}

# But for hidden files, which serve git, CI and the linters.
tarball_lacks_nothing() {
    git -c safe.directory='*' -C "$tests/.." ls-files >"$scratch/tracked" &&
        ! comm -23 <(grep -Ev '(^|/)\.' "$scratch/tracked" | sort) <(cut -d / -f 2- "$scratch/packed" | sort) | grep .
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
    read -ra flags <<<"$(pkg-config --libs hwloc)"
    ! nm --extern-only --defined-only "$1/lib/libtutti.a" | grep -E ' [A-Z] ' | grep -v ' tutti_' &&
        cc -I"$1/include" "$tests/outside/hello.c" "$1/lib/libtutti.a" "${flags[@]}" -lm \
            -o "$scratch/hello" && lines 2 "of 2: sum 3$" launch 2 "$scratch/hello"
}

builds_with_cmake() {
    cmake -S "$tests/outside" -B "$scratch/cmake" -DCMAKE_PREFIX_PATH="$1" && cmake --build "$scratch/cmake" &&
        lines 2 "of 2: sum 3$" launch 2 "$scratch/cmake/hello"
}

has_man_pages() {
    local name page option
    for name in $(sed -n 's/^libtutti.so \(.*\)@@.*/\1/p' "$tests/exported-symbols") tutti-{run,bench,info,settings}; do
        page=$(MANWIDTH=1000 man --warnings -M "$1/share/man" "$name" 2>"$scratch/warnings") || return
        ! grep . "$scratch/warnings" || return
        [[ $page == *"$name"* || $name =~ ^tutti_i|_init$ ]] || { echo "$name is not in its page" && return 1; }
        [ ! -x "$1/bin/$name" ] || for option in $("$1/bin/$name" --help | grep -oE -- ' --[a-z-]+'); do
            [[ $page == *"$option"* || $option == --algorithms ]] || { echo "$name lacks $option" && return 1; }
        done
    done
    [ "$(man -M "$1/share/man" tutti-settings | grep -c '^ *TUTTI_[A-Z_]*\( \|$\)')" -ge "$("$1/bin/tutti-info" --config | grep -c ^TUTTI_)" ]
}

interposes_from() {
    mpicc "$tests/mpi/program.c" -o "$scratch/mpi" &&
        lines 1 'allreduce served 1 ' launch 2 TUTTI_REPORT=1 "$1/bin/tutti-run" "$scratch/mpi" padding &&
        lines 1 'allreduce served 1 ' launch 2 TUTTI_REPORT=1 LD_PRELOAD="$1/lib/libtutti-mpi.so" "$scratch/mpi" padding &&
        rm "$1"/lib/libtutti-mpi-*.so && says 125 'built without an interposer for Open MPI' "$1/bin/tutti-run" "$scratch/mpi"
}

# Tutti's samples of bcast go missing in the first round, and those of reduce in all.
compares_despite_gaps() {
    cat >"$scratch/forgetful" <<END
#!/bin/sh
lost=reduce
[ \$PMIX_RANK != 0 ] || ! mkdir "$scratch/has-run" 2>/dev/null || lost='reduce|bcast'
"$1/bin/tutti-run" "\$@" | sed -E "/^(\$lost) /d"
END
    chmod +x "$scratch/forgetful"
    lines 2 '^(\| bcast |Left out: reduce of )' env XDG_CACHE_HOME="$scratch" \
        "$tests/../bench/compare" --tutti-run "$scratch/forgetful" --bytes 4096 --ranks 3 --rounds 1
}

configure_without_packages() {
    mkdir "$scratch/bare" && cd "$scratch/bare" && cp -r "$tests"/../{configure,build-aux,include} . &&
        PKG_CONFIG_LIBDIR=/nonexistent ./configure --quiet
}

builds_without_pmix_and_verbs() {
    mkdir "$scratch/lean" && cd "$scratch/lean" &&
        lines 2 '^  (pmix|verbs), so .*: install ' "$tests/../configure" --quiet --without-{pmix,verbs,mpi} --enable-werror CFLAGS=-O0 &&
        make --silent -j"$(nproc)" && says 0 '^verbs: this Tutti was built without' ./tutti-info
}

always "installs from the tarball" from_tarball
check "a C program builds with pkg-config, and runs" runs_hello "$scratch/from-tarball" cc -std=c99
check "so does a C++ program" runs_hello "$scratch/from-tarball" c++ -x c++
check "libtutti.a links, and offers only tutti_ names" links_statically "$scratch/from-tarball"
check "the installed benchmark runs" launch 2 "$scratch/from-tarball/bin/tutti-bench" -e 64
check "bench/compare" lines 7 '^\| [a-z_]+ \| (4 KiB|0 B) \| .* \| Open MPI \|' env XDG_CACHE_HOME="$scratch" \
    "$tests/../bench/compare" --tutti-run "$scratch/from-tarball/bin/tutti-run" --bytes 4096 --ranks 3 --rounds 1
long check "the same for the calls as applications make them" lines 13 '^\| [a-z_0]+ \| 4 KiB \| .* \| Open MPI \|' \
    env XDG_CACHE_HOME="$scratch" "$tests/../bench/compare" --tutti-run "$scratch/from-tarball/bin/tutti-run" \
    --calls habits --bytes 4096 --ranks 3 --rounds 1
long check "it adds rounds for a cell that lacks samples, and names one that gets none" \
    compares_despite_gaps "$scratch/from-tarball"
check "a program builds with CMake" builds_with_cmake "$scratch/from-tarball"
check "each function, tool, option and setting has a man page" has_man_pages "$scratch/from-tarball"
check "the installed interposer serves, and its absence is explained" interposes_from "$scratch/from-tarball"
if [ -e "$tests/../.git" ]; then
    check "the tarball has every file of the repository" tarball_lacks_nothing
    long always "installs from a clone" from_clone
    long check "a C program builds against that, and runs" runs_hello "$scratch/from-clone" cc
else
    skip "installs from a clone" "this is no git checkout"
fi
check "configure names a missing package" says 1 "install libhwloc-dev" configure_without_packages
check "the library needs no libpmix to load" lines 0 pmix ldd "$scratch/from-tarball/lib/libtutti.so"
long check "all builds without PMIx and verbs, and configure says what that costs" builds_without_pmix_and_verbs
finish
