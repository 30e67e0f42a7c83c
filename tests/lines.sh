#!/bin/bash
# The cache lines that collectives move on nodes that are too large to time here. These are counts.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

src=$tests/../src
flags=(-std=c11 -O1 -D_GNU_SOURCE -I"$src" -I"$src/../include")
read -ra hwloc <<<"$(pkg-config --cflags --libs hwloc)"

# Only the node's code and the kernels are observed. One table of those stands for all vector widths.
build_counter() {
    cd "$scratch" &&
        cc "${flags[@]}" -fsanitize=thread --param tsan-instrument-func-entry-exit=0 -fno-builtin-memcpy \
            -c "$src"/{shm,shm/memory,shm/tree,reduce}/*.c "$src"/mem/copy.c &&
        cc "${flags[@]}" ./*.o "$tests"/lines/*.c "$tests"/support/{node_program,reference}.c \
            "$src"/base/{error,fork,graph,handles,names,text}.c "$src"/mem/{arena,heap,processor}.c "$src"/datatype/*.c "$src"/topo/places.c \
            -Wl,--wrap=memcpy -Wl,--defsym=tt_kernels_{avx2,avx512}=tt_kernels_portable "${hwloc[@]}" -lm -o lines
}

count_on() {
    check "$1, $2" noted "$scratch/lines" "$@"
}

always "the counter builds" build_counter
count_on "pack:2 numa:4 l3:2 core:8 pu:1" block
count_on "pack:2 numa:4 l3:3 core:8 pu:1" scattered
long count_on "pack:2 numa:1 l3:2 core:8 pu:1" scattered
long count_on "pack:2 numa:1 l3:1 core:56 pu:1" scattered
long count_on "pack:2 numa:2 l3:4 core:12 pu:1" block
finish
