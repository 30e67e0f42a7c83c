#!/bin/bash
# The schedules on congested fabrics, in SimGrid. doc/fabrics.md explains the figures.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

if ! command -v smpicc >/dev/null; then
    skip "simulation" "SimGrid is not installed"
    finish
    exit
fi

export FABRICS_PLAYER=$scratch/player
fabrics() {
    "$tests/../bench/fabrics" "$@"
}

# beats MEAN WORST [ARGUMENT...]
beats() {
    fabrics "${@:3}" | awk -v mean="$1" -v worst="$2" '{ print } END { exit !($1 == "geomean" && $2 >= mean && $4 >= worst) }'
}

nears_bounds() {
    fabrics --alone "$@" allreduce:16M bcast:16M allgather:64K |
        awk 'NR > 2 { print; good += $5 <= 1.25 * $7 } END { exit good != 3 || NR != 5 }'
}

# reproducible_costs_little CELL [OPTION...]
reproducible_costs_little() {
    { fabrics --alone "$@" && TUTTI_REPRODUCIBLE=1 fabrics --alone "$@"; } |
        awk '$1 == "allreduce" { print; time[n++] = $5 } END { exit !(n == 2 && time[1] < 2 * time[0]) }'
}

# The first line of each cell is the model's choice.
choices_are_good() {
    fabrics --plans "$@" | awk 'NR > 1 { cell = $1 " " $2
            if (!(cell in chosen)) chosen[cell] = best[cell] = $4
            if ($4 < best[cell]) best[cell] = $4 }
        END { for (cell in chosen) { ratio = chosen[cell] / best[cell]; sum += log(ratio); count++; if (ratio > worst) worst = ratio }
              printf "%d choices take %.2f times the best plan, and at worst %.2f\n", count, exp(sum / count), worst
              exit !(count >= 30 && exp(sum / count) < 1.1 && worst < 1.4) }'
}

check "simulated: small and middle calls beat the best selector" noted beats 1.5 0.95 allreduce:{8,64K} bcast:{8,64K} allgather:8
check "simulated: large calls near the bandwidth bound" noted nears_bounds
check "bad options are refused" says 2 'the fabric must be' fabrics --fabric torus
long check "simulated: all cells on the tapered tree" noted beats 1.5 0.95
for options in "--fabric full" "--fabric dragonfly" --scattered --unaware; do
    # shellcheck disable=SC2086
    long check "simulated: $options" noted beats 1 0.9 $options
done
long check "simulated: the model chooses well" noted choices_are_good --nodes 48 barrier:0 \
    {allreduce,bcast,reduce,scan}:{8,2K,32K,512K} {allgather,gather,scatter,alltoall,reduce_scatter_block}:{8,512,8K}
for bytes in 8 1M; do
    long check "simulated: the same bits on nodes of 24, for $bytes" noted reproducible_costs_little allreduce:$bytes --nodes 6 --ranks-per-node 24
done
finish
