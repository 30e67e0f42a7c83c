#!/bin/bash
# The choice of NICs on saved nodes, and of the rank that speaks for a node.
# TOPOLOGIES may name a folder with the saved nodes of LLNL's mpibind project, to check those too.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

node=$tests/support/nic-on-second-socket.xml

# chooses FILE RANKS JQ-CONDITION
chooses() {
    tutti-info --topology "$1" --ranks "$2" --json | jq -e "def firsts: [.ranks[].nics[0][5:]] | add; $3"
}

nearest_rank_speaks() {
    # shellcheck disable=SC2016
    with_model placed "a a b b" HWLOC_XMLFILE="$node" HWLOC_THISSYSTEM=1 TUTTI_HIERARCHY=1 TUTTI_VERBS_OFF=failover \
        sh -c 'exec taskset -c $((PMIX_RANK % 2)) "$@"' sh "$@"
}

check "a saved node" chooses "$node" 4 '[.ranks[].core] == [0, 0, 1, 1] and firsts == "0000" and .network_rank == 2'
check "its reasons" lines 2 'mlx5_0:1: the nearest' tutti-info --topology "$node" --ranks 2
check "a file that is no topology" says 1 'nics.sh' tutti-info --topology "$tests/nics.sh"
sed 's/<topology version="2.0">/<topology version="3.0">/' "$node" >"$scratch/newer.xml"
check "an export of a later hwloc" says 1 'hwloc 3 wrote it, and this is hwloc 2' tutti-info --topology "$scratch/newer.xml"
head -c 300 "$node" >"$scratch/short.xml"
check "an export that is cut short" says 1 'cut short' tutti-info --topology "$scratch/short.xml"
if taskset -c 0 true && taskset -c 1 true; then
    check "the rank beside the NIC speaks for its node" \
        lines 4 'rank [02]: 0 atomics|rank [13]: 300 atomics' nearest_rank_speaks counts barrier
    check "results are right when it is not the node's first" \
        nearest_rank_speaks job every_collective barrier_waits random_program
else
    skip "the rank beside the NIC" "needs cores 0 and 1"
fi
if [ -d "${TOPOLOGIES:-}" ]; then
    check "coral-ea: each socket's own" chooses "$TOPOLOGIES/coral-ea.xml" 4 'firsts == "0011"'
    check "lassen: spread over two" chooses "$TOPOLOGIES/lassen.xml" 8 'firsts == "01012323"'
    check "corona: one for all" chooses "$TOPOLOGIES/corona.xml" 8 'firsts == "00000000" and .network_rank == 3'
    check "ulna: only those on the fabric" \
        chooses "$TOPOLOGIES/ulna.xml" 2 '[.ranks[].nics] == [["mlx5_0"], ["mlx5_3"]]'
else
    skip "real nodes" "TOPOLOGIES is not set"
fi
finish
