#!/bin/bash
# libFuzzer on what comes from outside: the wire, the settings and the tuning file.
# FUZZ_SECONDS=600 runs each for ten minutes.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

read -ra flags <<<"-std=c11 -D_GNU_SOURCE -O$(amount 0 1) -g -fno-sanitize-recover=all -DPACKAGE_VERSION=\"0\" \
    -I$tests/../include -I$tests/../src $(pkg-config --cflags pmix hwloc)"
read -ra libraries <<<"$(pkg-config --libs pmix hwloc) -lm"

# The kernels see nothing from outside, and are slow to build, so they come from the normal build.
build_library() {
    mkdir "$scratch/objects" && cd "$scratch/objects" || return
    # shellcheck disable=SC2016
    find "$tests/../src" -name '*.c' ! -name kernels.c ! -path '*/mpi/*' ! -path '*/tools/*' \
        ! -path '*/python/*' ! -name 'without_*' -print0 |
        xargs -0 -P "$(nproc)" -I {} sh -c '"$@" -o "$$.o"' - clang "${flags[@]}" \
            -fsanitize=fuzzer-no-link,address,undefined -c {}
}

fuzz() {
    mkdir "$scratch/$1" && cp "$tests"/stored/*.tune "$scratch/$1" &&
        clang "${flags[@]}" -fsanitize=fuzzer,address,undefined "$tests/fuzz/$1.c" "$scratch"/objects/*.o \
            "$build"/.libs/lib{portable,avx2,avx512}.a "${libraries[@]}" -o "$scratch/fuzz-$1" || return
    "$scratch/fuzz-$1" -seed=1 -max_total_time="${FUZZ_SECONDS:-$(amount 1 5)}" -timeout=60 -len_control=0 -close_fd_mask=2 \
        -artifact_prefix="$build/fuzz-$1-" "$scratch/$1" >"$scratch/$1.log" 2>&1 || { tail -n 60 "$scratch/$1.log" && return 1; }
    tail -n 2 "$scratch/$1.log"
}

if command -v clang >/dev/null && [ "$(uname -m)" = x86_64 ]; then
    always "the library builds for fuzzing" build_library
    for target in ${FUZZ_TARGETS:-wire settings tuning}; do
        check "$target" noted fuzz "$target"
    done
else
    skip "fuzzing" "needs clang, on x86-64"
fi
finish
