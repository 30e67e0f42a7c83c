#!/bin/bash
# Each algorithm in real jobs, and the same bits from all of them.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

seed=0
for algorithm in $(tutti-info --algorithms | cut -d : -f 2 | tr ' ' '\n' | sort -u); do
    forced=(TUTTI_ALGORITHM="$algorithm" SEED=$((++seed)) STEPS=250)
    check "$algorithm, flat" launch 5 "${forced[@]}" TUTTI_RADIX=3 TUTTI_HIERARCHY=0 \
        job every_collective barrier_waits repeated_calls pitfalls random_program datatypes
    is_long || ((seed % 2 == 0)) || continue
    check "$algorithm, in chunks, with a node level, round-robin" placed "a b c a b c a" \
        "${forced[@]}" TUTTI_HIERARCHY=1 TUTTI_CHUNK=5k job every_collective repeated_calls pitfalls random_program datatypes
done
# The switches are uneven, and their nodes lie scattered among the ranks.
switches='TUTTI_SWITCH=[adf]=left,[be]=right,far'
for algorithm in recursive tree splitting double-tree relay $(amount "" "ring linear aggregated"); do
    check "$algorithm, with a switch level" placed "a b c d e f a b" "$switches" TUTTI_ALGORITHM="$algorithm" TUTTI_RADIX=2 \
        TUTTI_HIERARCHY=1 SEED=$((++seed)) STEPS=80 job every_collective random_program
done
for algorithm in tree linear aggregated recursive ring; do
    check "$algorithm, on uneven nodes in a row" placed "a a a b c c d d" TUTTI_ALGORITHM="$algorithm" TUTTI_HIERARCHY=1 \
        SEED=$((++seed)) STEPS=80 job every_collective random_program
done
long check "a scan's node level on a node of 11" placed "a a b b b b b b b b b b b c" TUTTI_HIERARCHY=1 STEPS=300 job random_program
for radix in $(amount 4 "2 4 7"); do
    check "15 ranks at radix $radix" launch 15 TUTTI_HIERARCHY=0 TUTTI_RADIX="$radix" job pitfalls
done
check "wrong results of other libraries, on shared memory" launch 4 job pitfalls

same=(TUTTI_REPRODUCIBLE=1 STEPS=150 job reproducible random_program)
check "reproducible: shm" launch 7 "${same[@]}"
check "reproducible: whatever the rounding" launch 5 TUTTI_REPRODUCIBLE=1 job other_rounding
check "reproducible: the same across nodes" placed "a a b" TUTTI_REPRODUCIBLE=1 job other_rounding
check "reproducible: the node's tree" launch 11 "${same[@]}"
check "reproducible: tcp, portable kernels" launch 7 TUTTI_TRANSPORTS=tcp TUTTI_SIMD=portable "${same[@]}"
for nodes in "a a a a b b b" "a a b b c c d" "a a a b b b c" "a b c a b c a"; do
    check "reproducible: nodes $nodes" placed "$nodes" TUTTI_SIMD=avx2 TUTTI_HIERARCHY=1 "${same[@]}"
done
for algorithm in recursive:4 tree:3 splitting:2 ring:2; do
    long check "reproducible: asked for $algorithm" placed "a a b b c c d" \
        TUTTI_ALGORITHM="${algorithm%:*}" TUTTI_RADIX="${algorithm#*:}" TUTTI_CHUNK=3k "${same[@]}"
done
check "without the setting, the bits do differ" says 1 "output byte" \
    launch 7 TUTTI_ALGORITHM=ring job reproducible
finish
