#!/bin/bash
# Real jobs under mpirun, against a serial reference.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

right=(every_reduction every_collective every_size same_bits barrier_waits bad_arguments
    communicators messages windows memory_from_tutti repeated_calls random_program datatypes neighbors)
wrong=(lone_bad_argument short_count missing_rank missing_message uneven_counts_differ
    familiar_short_count forgotten_request lone_barrier bad_neighbors)

# own_cores RANKS [NAME=VALUE...] PROGRAM...: Tutti finds a core for each rank, and no quota.
own_cores() {
    launch "$1" OWN_CORES=1 unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && exec env "$@"' - "${@:2}"
}

shared_core() {
    launch "$1" taskset -c 0 env "${@:2}"
}

check "a job of one rank with no launcher" job "${right[@]}"
for cores in own_cores shared_core; do
    for ranks in $(amount "3" "2 3 5 8"); do
        check "$ranks ranks, $cores" $cores "$ranks" job cores_are_as_meant "${right[@]}" long_blocks
    done
    check "errors among 5 ranks, $cores" $cores 5 job "${wrong[@]}"
    check "tutti_alloc on 3 ranks, $cores" $cores 3 FROM_TUTTI=80 job random_program
    long check "3 ranks on tcp, $cores" $cores 3 TUTTI_TRANSPORTS=tcp job "${right[@]}" "${wrong[@]}"
done
check "nodes a a b b b, own_cores" placed "a a b b b" OWN_CORES=1 job every_collective random_program datatypes neighbors
check "12 ranks in a tree that follows the machine, own_cores" own_cores 12 HWLOC_SYNTHETIC="pack:2 l3:2 core:3 pu:1" \
    job cores_are_as_meant same_bits every_collective datatypes neighbors short_count
check "large messages in stripes over 3 sockets" launch 3 TUTTI_TRANSPORTS=tcp TUTTI_TCP_SOCKETS=3 \
    job every_size long_blocks datatypes short_count
for transport in shm tcp; do
    only=TUTTI_TRANSPORTS=$transport
    for ranks in $(amount "2 5" "1 2 3 5 8"); do
        check "$ranks ranks on $transport" launch "$ranks" "$only" job "${right[@]}"
    done
    check "forks, closed descriptors and a runtime's needs on $transport" launch 3 "$only" \
        job forked_child closed_duplicates named_communicators ops_stay_on_their_threads
    check "a declared death on $transport" launch 2 "$only" job declared_dead
    check "a small stack on $transport" launch 5 "$only" TUTTI_LATE_AFTER=0.3 job small_stack
    [ -n "$SANITIZERS" ] || check "a sender cannot fill its receiver on $transport" launch 2 "$only" job flood
    for ranks in 2 5; do
        check "errors among $ranks ranks on $transport" launch "$ranks" "$only" job "${wrong[@]}"
    done
    check "5,000 communicators on $transport" launch 3 "$only" job thousands_of_communicators
    check "a timeout on $transport" launch 2 "$only" TUTTI_TIMEOUT=0.8 job late_rank
    check "a long wait on $transport is slept through" launch 2 "$only" job sleeps_through_answers
    if [ -n "$SANITIZERS" ] || (($(awk '/MemAvailable/ {print $2}' /proc/meminfo) < 5 << 20)); then
        long skip "a count past 2^31 on $transport" "needs 5 GiB and no sanitizer"
    else
        long check "a count past 2^31 on $transport" launch 2 "$only" job past_two_gibi
    fi
done
check "a window's owner that does not answer" \
    launch 2 TUTTI_TRANSPORTS=tcp TUTTI_TIMEOUT=0.8 job absent_owner
for ranks in $(amount "2 3" "2 3 5"); do
    check "buffers from tutti_alloc on $ranks ranks" launch "$ranks" FROM_TUTTI=100 job every_collective every_size random_program
    check "the same, on some of them" launch "$ranks" FROM_TUTTI=80 job random_program
done
for share in 0 50; do
    check "data that goes back and forth, $share% from tutti_alloc" launch 2 FROM_TUTTI=$share job back_and_forth
done
check "the same within one of two nodes" placed "a a b" TUTTI_HIERARCHY=1 job back_and_forth
check "after a failure, no rank touches another's buffers" launch 2 job buffers_come_back
check "a small stack on $(amount 20 130) ranks" launch "$(amount 20 130)" job small_stack
check "a halo exchange waits for neighbours only" launch 11 job halo_waits_for_neighbors_only
check "long blocks on 2 ranks" launch 2 job long_blocks
# with_unequal_caches COMMAND...: the kernel tells rank 1 that its caches have 256 KiB.
with_unequal_caches() {
    echo 256K >"$scratch/size"
    # shellcheck disable=SC2016
    launch 2 unshare --mount sh -ec 'if [ "$PMIX_RANK" = 1 ]; then
            for size in /sys/devices/system/cpu/cpu*/cache/index[23]/size; do mount --bind "$0" "$size"; done
        fi; exec "$@"' "$scratch/size" "$@"
}
if [ -e /sys/devices/system/cpu/cpu0/cache/index2/size ]; then
    check "ranks whose caches differ in size" with_unequal_caches job long_blocks repeated_calls
else
    skip "ranks whose caches differ in size" "the kernel names no cache"
fi
# two_and_one COMMAND...: ranks 0 and 1 on one core, and rank 2 on another, under a large enough L3.
two_and_one() {
    # shellcheck disable=SC2016
    launch 3 HWLOC_SYNTHETIC="pack:1 l3:1(size=32MB) pu:2" sh -c 'exec taskset -c $((PMIX_RANK / 2)) "$@"' - "$@"
}
if taskset -c 0 taskset -c 1 true 2>/dev/null; then
    check "ranks that share cores unevenly" two_and_one job long_blocks
    check "the same with some buffers from tutti_alloc" two_and_one env FROM_TUTTI=70 job long_blocks
else
    skip "ranks that share cores unevenly" "it needs cores 0 and 1"
fi
check "11 ranks in the node's tree" launch 11 job same_bits barrier_waits every_collective
# hwloc takes the two cores for two packages, and the ranks take turns on them.
# shellcheck disable=SC2016
check "12 ranks in a tree that follows the machine" launch 12 HWLOC_SYNTHETIC="pack:2 l3:1 pu:1" \
    sh -c 'exec taskset -c $((PMIX_RANK % $(nproc --all) % 2)) "$@"' - job same_bits every_collective short_count
check "elements of 4 KiB on 34 ranks" launch 34 job widest_elements
for simd in portable avx2; do
    check "kernels up to $simd" launch 3 TUTTI_SIMD=$simd job every_reduction
done

check "nodes a b b b c" placed "a b b b c" job "${right[@]}"
for nodes in "a a b b" "a b c a b c"; do
    long check "nodes $nodes" placed "$nodes" job "${right[@]}"
done
check "errors across nodes" placed "a a b b" job "${wrong[@]}"

check "the conjugate-gradient example, alone" conjugate-gradient 60
check "the example, across nodes" placed "a a b b c" conjugate-gradient 121
check "a padded block of the wrong size" launch 3 TUTTI_ALGORITHM=tree job uneven_counts_differ
finish
