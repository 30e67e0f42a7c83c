#!/bin/bash
# What must hold on other processors. An emulator on x86 never reorders memory, so the ordering is
# judged by ThreadSanitizer, against C11's rules.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

src=$tests/../src
flags=(-std=c11 -O2 -g -pthread -D_GNU_SOURCE -I"$src" -I"$src/../include" -fopenmp-simd)
program=("$tests/portable/threads.c" "$tests"/support/{node_program,reference}.c
    "$src"/{datatype,shm,shm/memory,shm/tree,reduce}/*.c "$src"/base/{error,fork,graph,handles,names,text}.c "$src"/mem/{arena,copy,heap,processor}.c -lm -o "$scratch/threads")

runs_on_aarch64() {
    aarch64-linux-gnu-gcc "${flags[@]}" -static "${program[@]}" && qemu-aarch64 "$scratch/threads"
}

compiles_for_aarch64() {
    local headers
    read -ra headers <<<"$(pkg-config --cflags pmix hwloc | sed 's/-I/-isystem /g')"
    find "$src" -name '*.c' ! -path '*/mpi/*' ! -path '*/python/*' -print0 |
        xargs -0 aarch64-linux-gnu-gcc "${flags[@]}" "${headers[@]}" -DPACKAGE_VERSION='"0"' -DTT_LIBDIR='""' \
            -idirafter /usr/include -idirafter "/usr/include/$(cc -dumpmachine)" \
            -fsyntax-only -Wall -Wextra -Wconversion -Werror
}

has_no_race() {
    # One table of kernels stands for all vector widths.
    cc "${flags[@]}" -fsanitize=thread "${program[@]}" \
        -Wl,--defsym=tt_kernels_{avx2,avx512}=tt_kernels_portable &&
        setarch --addr-no-randomize "$scratch/threads"
}

# as_processor MODEL RANKS: the way to copy is chosen by the processor's model.
as_processor() {
    launch "$2" STEPS=60 qemu-x86_64 -cpu "$1" "$build/tests/job" repeated_calls long_blocks random_program
}

long check "the library compiles for aarch64 without a warning" compiles_for_aarch64
check "kernels and node patterns are right on aarch64 (emulated)" runs_on_aarch64
check "node patterns have no data race" has_no_race
if [ "$(uname -m)" = x86_64 ]; then
    for model in Skylake-Server EPYC-Milan; do
        for ranks in $(amount 2 "2 3"); do
            check "$ranks ranks on a $model (emulated)" as_processor $model "$ranks"
        done
    done
fi
finish
