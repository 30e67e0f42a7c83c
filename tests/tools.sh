#!/bin/bash
# tutti-bench, tutti-info, the settings, and what the libraries export.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

quick=(-n 2 -w 1)

json_holds() {
    local filter=$1
    shift
    "$@" | jq --exit-status "$filter"
}

every_type_and_op() {
    for pair in i8:sum u16:prod int32:avg u64:bxor i64:land half:avg bf16:max double:min; do
        launch 7 tutti-bench -d "${pair%:*}" -o "${pair#*:}" -m 8k:8k "${quick[@]}" || return
    done
}

exports_only() {
    local names
    names=$(nm --dynamic --defined-only "$2" | awk '$2 != "A" && !/asan/ {print $3}')
    [ -n "$names" ] && ! grep -v "$1" <<<"$names"
}

# After adding a symbol, add its line to the list. One that has been released never leaves it.
exports_as_listed() {
    local library
    for library in "$build"/.libs/libtutti{,-mpi-*}.so; do
        [ -e "$library" ] || continue
        nm --dynamic --defined-only "$library" | awk -v name="${library##*/}" '$2 != "A" && !/asan/ {print name, $3}' |
            sort | diff - <(grep "^${library##*/} " "$tests/exported-symbols" | sort) || return
    done
}

# names_late_ranks COMMAND...: a rank is 0.5 s late in all for each of these, and two or one of three wait.
names_late_ranks() {
    local late='waiting 0\.[2-6][0-9]* last-rank' for_root='waiting 0\.[1-3][0-9]* last-rank'
    lines 3 "^tutti: time (allreduce bytes 0-64 .* $late 2|allreduce bytes 16K-256K .* $late 1|gatherv .* $for_root 1) " \
        "$@" job late_ranks
}

# has_small_circles PREFIX [!]: of the objects whose names have that prefix, or do not.
has_small_circles() {
    find "$build/src" -path '*/.libs/*.o' "${@:2}" -name "$1*" -exec "$tests/support/circles.py" 3 {} +
}

imports_none() {
    local names
    names=$(nm --dynamic --undefined-only "$build/.libs/libtutti.so")
    grep -qw malloc <<<"$names" && ! grep -wE "$1" <<<"$names"
}

settings_are_documented() {
    diff <(tutti-info --config | grep -o '^TUTTI_[A-Z_]*' | sort) \
        <(grep -o '^| `TUTTI_[A-Z_]*' "$tests/../doc/settings.md" | cut -c 4- | sort)
}

ranks_differ() {
    launch 1 "$1" job barrier_waits : -n 1 job barrier_waits
}

# The file that --tune writes changes the predictions, and a job loads it.
tunes() {
    local file=$scratch/tuned question=(tutti-info --explain bcast --transport tcp)
    placed "a a b" tutti-bench --tune "$file" && [ "$(grep -cE '^[a-z_]+ = [0-9]' "$file")" = 10 ] &&
        [ "$(TUTTI_TUNING=$file "${question[@]}")" != "$("${question[@]}")" ] &&
        placed "a a b" TUTTI_TUNING="$file" job every_size
}

each_collective_is_checked() {
    lines 46 ',0,[^,]+$' "$@" tutti-bench all --csv -b 16 -e 64k -f 64 "${quick[@]}" || return
    lines 46 ',0,[^,]+$' "$@" tutti-bench all --csv -b 16 -e 64k -f 64 "${quick[@]}" --in-place
}

check "JSON has a right row for each size" json_holds \
    '.format == 1 and .ranks == 3 and [.results[].bytes] == [0, 4, 64, 1024] and
     all(.results[]; .wrong == 0 and .p99_us >= .median_us and (.algorithm | startswith("shm")))' \
    launch 3 tutti-bench --json -b 0 -e 1k -f 16 "${quick[@]}"
check "bandwidths follow from the median" json_holds \
    '.results[0] | (.algbw_gb_s * .median_us * 1000 / .bytes - 1 | fabs) < 0.01 and
     (.busbw_gb_s / .algbw_gb_s - 1.5 | fabs) < 0.001' \
    launch 4 tutti-bench --json -m 64k:64k "${quick[@]}"
check "CSV, with osu's flags" lines 3 '^bcast,2,(16|32|64),i32,sum,0,5,([^,]+,){4}0,shm-' \
    launch 2 tutti-bench bcast --csv -m 16:64 -i 5 -x 1 -T mpi_int
check "a table, with nccl-tests' flags" lines 2 '^allreduce +(1024|4096) ' \
    launch 2 tutti-bench -b 1K -e 4K -f 4 -n 5 -w 1 -c 1 -d float -o sum --in-place
check "the benchmark's data suits each type and op" every_type_and_op
check "the benchmark notices wrong results" says 1 "some results were wrong" \
    launch 2 LD_PRELOAD="$build/tests/.libs/saboteur.so" ASAN_OPTIONS=verify_asan_link_order=0 \
    tutti-bench bcast -e 64 "${quick[@]}"
check "all collectives, on shm" each_collective_is_checked launch 3
check "all collectives, across nodes" each_collective_is_checked placed "a b a b"
check "--tune" tunes
check "--tune on one rank" says 1 "needs 2 ranks" tutti-bench --tune "$scratch/unused"
check "--tune into no folder" says 1 "cannot write /nonexistent/x" launch 2 tutti-bench --tune /nonexistent/x
for file in "$tests"/stored/*.tune; do
    check "${file##*/} still loads" launch 2 TUTTI_TUNING="$file" job barrier_waits
done
check "ranks with different tuning find out" says 1 "read different figures" \
    ranks_differ TUTTI_TUNING="$tests/stored/format-1.tune"
check "a missing tuning file" says 1 "cannot read the tuning file /nonexistent" \
    ranks_differ TUTTI_TUNING=/nonexistent
check "--explain" lines 4 '^(choice +shm8\+|alternative +ring |steps of rank 0, for each (even|odd))' \
    env TUTTI_ALGORITHM=double-tree tutti-info --explain allreduce --bytes 1M --nodes 512 --ranks-per-node 8
small_alltoall=(tutti-info --explain alltoall --bytes 8 --nodes 16 --ranks-per-node 128 --transport tcp)
check "a small alltoall on large nodes is aggregated" lines 1 '^choice +aggregated' "${small_alltoall[@]}"
check "TUTTI_HIERARCHY=0 forbids that too" lines 1 '^choice +(bruck|pairwise)' env TUTTI_HIERARCHY=0 "${small_alltoall[@]}"
check "--explain of too much" says 1 "up to 1048576 ranks" \
    tutti-info --explain bcast --nodes 2000000000 --ranks-per-node 9
check "a bad size" says 2 '"12x" is not a size' tutti-bench -e 12x
check "a bad collective" says 2 '"alreduce" is no collective' tutti-bench alreduce
check "a bad op" says 2 'bor does not fit the type f32' tutti-bench -o bor
check "a bad root" says 2 'root 2 is not one of the ranks' launch 2 tutti-bench bcast -r 2
check "too much memory" says 1 'has no memory' \
    env ASAN_OPTIONS=allocator_may_return_null=1 tutti-bench -e 9000T
check "a full disk" says 1 'cannot write' sh -c 'tutti-bench -e 8 >/dev/full'

check "a misspelt setting warns once" lines 1 "did you mean TUTTI_TRANSPORTS" \
    launch 3 TUTTI_TRANSPORT=tcp job barrier_waits
check "a bad value fails" says 1 'TUTTI_TIMEOUT is "soon"' \
    launch 2 TUTTI_TIMEOUT=soon job barrier_waits
check "a bad value on one rank fails on all" says 1 'TUTTI_RADIX is "1"' ranks_differ TUTTI_RADIX=1
check "ranks with different settings find out" says 1 "differ in" ranks_differ TUTTI_RADIX=4
check "an absent transport fails" says 1 "verbs: no (usable )?RDMA" \
    launch 2 TUTTI_TRANSPORTS=verbs TUTTI_NICS=absent0 job barrier_waits
check "a launcher without PMIx or PMI fails" says 1 "srun --mpi=pmix" \
    env SLURM_STEP_NUM_TASKS=4 job barrier_waits
check "TUTTI_REPORT" lines 1 "^tutti: barrier served 2 passed-on 0 " \
    launch 2 TUTTI_REPORT=1 job barrier_waits
check "the report says who was late" names_late_ranks launch 3 TUTTI_REPORT=1
# shellcheck disable=SC2016
check "it does across nodes whose clocks differ, if only rank 0 asks for it" names_late_ranks placed "a b a" sh -c '
    [ "$PMIX_RANK" != 0 ] || export TUTTI_REPORT=1
    [ "$PMIX_RANK" != 1 ] || exec unshare --fork --time --monotonic 5000 "$@"
    exec "$@"' -
check "a job prints nothing unasked" lines 0 . launch 3 job barrier_waits bad_arguments
check "tutti-info" says 0 "^kernels: (portable|avx2|avx512)$" tutti-info
check "the manual lists each setting" settings_are_documented

check "libtutti exports only versioned tutti_ names" \
    exports_only '^tutti_.*@@TUTTI_' "$build/.libs/libtutti.so"
check "the exported symbols are those of the list" exports_as_listed
check "a program that was built against the first release's header" launch 3 first-release
check "no more than 3 of the library's files need each other in a circle" has_small_circles libtutti_mpi_ '!'
for abi in openmpi mpich abi; do
    [ ! -e "$build/.libs/libtutti-mpi-$abi.so" ] || check "nor of the interposer for $abi" has_small_circles "libtutti_mpi_$abi"
done
check "libtutti never exits, handles signals or prints to stdout" \
    imports_none '_?exit|abort|__assert_fail|signal|sigaction|printf|puts|putchar|stdout'
finish
