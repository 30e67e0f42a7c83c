#!/bin/bash
# What a runtime such as Python's needs: ways to wait and to stop, several jobs, and a start with no launcher.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

scenarios=(timed_waits own_timeout callbacks interrupts wildcards scaled_sums jobs_move_each_other dropped_jobs)
for transport in shm tcp verbs; do
    check "waits, wildcards and several jobs on $transport" \
        with_model launch 3 TUTTI_TRANSPORTS=$transport job "${scenarios[@]}"
done
long check "the same on nodes a a b b c" placed "a a b b c" job "${scenarios[@]}"
check "through a store, one rank of a node reads the records" launch 6 job group_that_fetches
check "a scaled sum on one rank" job scaled_sums
check "settings and an address in the options, and the log" \
    lines 0 'tutti: version' launch 3 TUTTI_TRANSPORTS=shm job settings_in_options jobs_at_an_address

export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500

# as_rank RANK SIZE [NAME=VALUE...] PROGRAM...
as_rank() {
    RANK=$1 WORLD_SIZE=$2 timeout 120 env "${@:3}"
}

# by_hand SIZE "RANK..." [NAME=VALUE...] PROGRAM...: starts those ranks, and fails if any does.
by_hand() {
    local rank started=() status=0
    for rank in $2; do
        as_rank "$rank" "$1" "${@:3}" &
        started+=($!)
    done
    for rank in "${started[@]}"; do
        wait "$rank" || status=1
    done
    return $status
}

among_strangers() {
    python3 "$tests/support/strangers.py" $MASTER_PORT "$scratch/have-called" &
    local strangers=$! status=0
    as_rank 0 3 job same_bits &
    local first=$!
    timeout 30 sh -c "until [ -e '$scratch/have-called' ]; do sleep 0.05; done" || status=1
    by_hand 3 "1 2" job same_bits || status=1
    wait $first || status=1
    kill $strangers
    return $status
}

# beside_rank_0 SIZE COMMAND...: runs that while a rank 0 waits for its job.
beside_rank_0() {
    RANK=0 WORLD_SIZE=$1 job same_bits &
    local first=$! status=0
    timeout 30 sh -c "until ss -Hltn sport = $MASTER_PORT | grep -q .; do sleep 0.05; done"
    "${@:2}" || status=$?
    kill $first
    wait $first
    return $status
}

# A rank's first record has 56 bytes with its header, so the count shows that the victim has joined.
one_dies_while_starting() {
    RANK=1 WORLD_SIZE=3 job same_bits &
    local victim=$!
    as_rank 0 3 job same_bits &
    local first=$!
    timeout 30 sh -c "until ss -Hti dport = $MASTER_PORT | grep -q bytes_sent:56; do sleep 0.05; done"
    kill -9 $victim
    wait $first
}

check "RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT start a job, twice" by_hand 4 "3 2 1 0" job same_bits messages
check "so they do as people type them" by_hand 2 "0 1" MASTER_ADDR=' "LocalHost" ' MASTER_PORT=$'29501\r' job same_bits
long check "300 ranks start in that way" by_hand 300 "$(seq 0 299)" job barrier_waits
check "strangers on the port disturb nothing" among_strangers
check "a rank of another job's size is refused" beside_rank_0 3 says 1 'of a job of 2 ranks, but .* of one of 3' as_rank 1 2 job same_bits
check "so is a second rank 0" beside_rank_0 3 says 1 'cannot listen at 127.0.0.1:29500: Address already in use' as_rank 0 3 job same_bits
check "a death during the start is named" says 1 'lost rank 1' one_dies_while_starting
long check "so are the ranks that never come" says 1 'rank 0 has waited .* for ranks 1, 3 to call tutti_init' \
    by_hand 4 "0 2" TUTTI_TIMEOUT=1 job same_bits
long check "and a rank 0 that never comes" says 1 'for rank 0 at 127.0.0.1:29500 \(Connection refused\); giving up' \
    as_rank 1 2 TUTTI_TIMEOUT=1 job same_bits
check "a missing MASTER_PORT is named" says 1 'but MASTER_PORT is "", and must be 1 to 65535' as_rank 1 2 MASTER_PORT= job same_bits
check "so is a rank beyond the size" says 1 'but RANK is "2", and must be 0 to 1' as_rank 2 2 job same_bits
check "and too low a limit on files" says 1 'set ulimit -n 1128 or more' as_rank 0 1000 prlimit --nofile=1024 job same_bits
check "torchrun's variables come before those of the launcher that started it" says 1 'but MASTER_PORT is ""' \
    launch 1 TORCHELASTIC_RUN_ID=1 RANK=3 WORLD_SIZE=4 MASTER_PORT= job same_bits
finish
