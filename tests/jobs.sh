#!/bin/bash
# Real jobs under mpirun, against a serial reference.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

right=(every_reduction every_size same_bits barrier_waits bad_arguments)
wrong=(lone_bad_argument short_count missing_rank)

check "a job of one rank with no launcher" job "${right[@]}"
for transport in shm tcp; do
    only=TUTTI_TRANSPORTS=$transport
    for ranks in 1 2 3 5 8; do
        check "$ranks ranks on $transport" launch "$ranks" "$only" job "${right[@]}"
    done
    for ranks in 2 5; do
        check "errors among $ranks ranks on $transport" launch "$ranks" "$only" job "${wrong[@]}"
    done
    check "a timeout on $transport" launch 2 "$only" TUTTI_TIMEOUT=0.8 job late_rank
    if [ -n "$SANITIZERS" ] || (($(awk '/MemAvailable/ {print $2}' /proc/meminfo) < 5 << 20)); then
        skip "a count past 2^31 on $transport" "needs 5 GiB and no sanitizer"
    else
        check "a count past 2^31 on $transport" launch 2 "$only" job past_two_gibi
    fi
done
check "11 ranks in the node's tree" launch 11 job same_bits barrier_waits
for simd in portable avx2; do
    check "kernels up to $simd" launch 3 TUTTI_SIMD=$simd job every_reduction
done

for nodes in "a a b b" "a b c a b c" "a b b b c"; do
    check "nodes $nodes" placed "$nodes" job "${right[@]}"
done
check "errors across nodes" placed "a a b b" job "${wrong[@]}"

for algorithm in $(tutti-info --algorithms | cut -d : -f 2 | tr ' ' '\n' | sort -u); do
    forced=(TUTTI_ALGORITHM="$algorithm" TUTTI_CHUNK=20k)
    check "$algorithm, flat" \
        launch 5 "${forced[@]}" TUTTI_RADIX=3 job every_size same_bits barrier_waits
    check "$algorithm, with a node level" \
        placed "a b c a b c a" "${forced[@]}" TUTTI_HIERARCHY=1 job every_size same_bits
done
finish
