#!/bin/bash
# What must not grow with the job: the start-up's requests, wake-ups, a shrink's peers, and memory.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

# nodes_of RANKS NAME...: prints a placement with that many ranks on each node.
nodes_of() {
    local name
    for name in "${@:2}"; do
        yes "$name" | head -n "$1"
    done | xargs
}

# A rank reads two records itself. Each of the 3 rounds is then read once on each of the 2 nodes.
asks_little() {
    "$@" "$(nodes_of 6 a b)" COUNT_REQUESTS=1 LD_PRELOAD="$build/tests/.libs/saboteur.so" \
        "$build/.libs/tutti-bench" barrier -n 1 2>&1 | tee "$scratch/output"
    awk '$1 == "fences" && $2 == 3 { ranks++; gets += $4 }
        END { exit !(ranks == 12 && gets == 12 * 2 + 3 * 2 * 12) }' "$scratch/output"
}

# many_die SEED LAUNCH...: all that are left must agree on how many they are.
many_die() {
    OMPI_MCA_orte_enable_recovery=1 PATIENCE=120 "${@:2}" SEED="$1" job many_die_while_shrinking 2>&1 | tee "$scratch/output"
    awk '/^rank .* goes on among/ { ranks++; said[$6]++ } END { exit !(ranks > 0 && said[ranks] == ranks) }' "$scratch/output"
}

check "the start takes 3 fences, and one reader a node, with TCP" asks_little placed
check "the same with verbs" asks_little with_model placed
check "a group is called 3 times" placed "a a b" job starts_in_three_rounds
check "a rank that is not waited for never wakes" placed "a a b b" job idle_ranks_never_wake
long check "the same with verbs" with_model placed "a a b b" job idle_ranks_never_wake
check "a shrink of 40 ranks takes few peers" launch 40 TUTTI_TRANSPORTS=tcp job shrinks_with_few_peers
for seed in $(amount 1 "1 2 3 4"); do
    check "many ranks die while they shrink, seed $seed" many_die "$seed" placed "$(nodes_of 5 a b c d)"
done
check "twenty communicators share their ranks' bulk memory" launch 12 job communicators_share_bulk_memory

two_nics=(VERBS_MODEL_DEVICES=mlx5_0+mlx5_1 TUTTI_RAILS=1 TUTTI_HIERARCHY=1)
check "each NIC has a leader" says 0 ',shm2\+' \
    with_model placed "$(nodes_of 12 a b)" "${two_nics[@]}" tutti-bench allreduce reduce -m 64:256k -n 2 -w 0 --csv
check "a node level on the nodes' trees" \
    with_model placed "$(nodes_of 10 a b) b" "${two_nics[@]}" STEPS="$(amount 40 300)" job every_collective random_program
finish
