#!/bin/bash
# The cost model and the algorithms, in simulation. doc/algorithms.md explains the figures.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

# Reads "COLLECTIVE NODES RANKS-PER-NODE BYTES WORD" lines, and adds the fields of `simulate`:
# 6 choice, 7 predicted us, 8 simulated us, 9 network rounds, 10 best plan, 11 its us.
simulate_each() {
    # shellcheck disable=SC2016
    xargs -P "$(nproc)" -L 1 sh -c 'result=$(simulate "$@") && echo "$* $result"' sh
}

grid() {
    local nodes ranks word
    for cluster in "4 2 -" "9 1 -" "13 8 -" "32 4 -" "50 1 -" "200 1 -" "300 2 -" "10 12 round-robin" \
        "24 6 uneven" "6 3 tcp" "30 1 tcp"; do
        read -r nodes ranks word <<<"$cluster"
        echo "barrier $nodes $ranks 0 $word"
        for collective in allreduce bcast reduce scan; do
            printf "$collective $nodes $ranks %s $word\n" 8 2048 32768 524288 8388608
        done
        for collective in allgather gather scatter alltoall reduce_scatter_block; do
            printf "$collective $nodes $ranks %s $word\n" 8 512 8192 131072
        done
    done
}

# Where an algorithm wins that loses everywhere in the grid.
niches() {
    echo "allreduce 65 1 8 -" | TUTTI_REPRODUCIBLE=1 simulate_each
}

large_jobs() {
    printf 'allreduce 512 8 %s -\n' 8 4096 65536 1048576 67108864
    printf 'allreduce %s 8 -\n' "8192 8" "4097 1" "1025 4"
    printf 'allreduce %s alone\n' "65536 1 8" "1000 1 67108864" "8192 8 1048576"
}

choices_are_good() {
    awk '{ ratio = $8 / $11; close_ones += ratio <= 1.1; sum += log(ratio); if (ratio > worst) worst = ratio }
        END { printf "%d of %d choices within 10%% of the best; mean %.3f, worst %.2f times\n",
                  close_ones, NR, exp(sum / NR), worst
              exit !(NR > 400 && close_ones >= 0.95 * NR && worst < 1.4) }' "$scratch/grid"
}

large_choices_are_good() {
    awk '$5 != "alone" { count++; if ($8 > 1.1 * $11) bad = bad $0 "\n" }
        END { printf "%s", bad; exit !(count >= 8 && !bad) }' "$scratch/large"
}

# The default model has links of 12 GB/s.
large_allreduce_nears_bound() {
    awk '$4 >= 2^26 { ratio = $8 / (2 * ($2 - 1) / $2 * $4 / 12e3); count++; bad += ratio > 1.15
                      printf "%d nodes of %d: %.3f times the bound\n", $2, $3, ratio }
        END { exit !(count >= 2 && !bad) }' "$scratch/large"
}

small_allreduce_takes_few_rounds() {
    awk '$1 == "allreduce" && $4 == 8 { count++; if ($9 > log($2) / log(2) + 2) bad = bad $0 "\n" }
        END { printf "%s", bad; exit !(count >= 16 && !bad) }' "$scratch/grid" "$scratch/large"
}

# Each, of the collectives that the grid covers, is the fastest somewhere.
every_algorithm_wins() {
    diff <(awk '{ sub(/^shm[0-9]*\+/, "", $10); sub(/(-[0-9]+)?\/.*/, "", $10); print $1, $10 }' \
        "$scratch/grid" "$scratch/large" <(niches) | sort -u) \
        <(tutti-info --algorithms | grep -vE '^(exscan|reduce_scatter|[a-z]+v):' |
            awk -F ':? ' '{ for (i = 2; i <= NF; i++) print $1, $i }' | sort)
}

if ! is_long; then
    # The other claims are about the grid as a whole.
    grid | awk '$1 == "allreduce" && $4 == 8' | simulate_each >"$scratch/grid"
    printf 'allreduce %s 1 8 -\n' 2 3 17 64 100 | simulate_each >"$scratch/large"
    check "simulated: small allreduce takes few rounds" small_allreduce_takes_few_rounds
    printf 'allreduce %s 67108864 alone\n' "16 1" "24 2" | simulate_each >"$scratch/large"
    check "simulated: large allreduce nears bound" noted large_allreduce_nears_bound
    finish
    exit
fi

grid | simulate_each >"$scratch/grid"
large_jobs | simulate_each >"$scratch/large"
for claim in choices_are_good large_choices_are_good large_allreduce_nears_bound \
    small_allreduce_takes_few_rounds every_algorithm_wins; do
    check "simulated: ${claim//_/ }" noted "$claim"
done
finish
