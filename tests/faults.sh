#!/bin/bash
# Faults by the hundred: a seeded campaign, each call failing in turn, and a long soak.
# FAULT_JOBS=1000 runs a longer campaign still.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

# Jobs mostly wait for their timers, so two run side by side. in_pair "ARGUMENTS" "ARGUMENTS" COMMAND...
in_pair() {
    local first second status=0
    read -ra first <<<"$1"
    read -ra second <<<"$2"
    LD_LIBRARY_PATH=$scratch/model "${@:3}" "${first[@]}" 2>"$scratch/first" &
    LD_LIBRARY_PATH=$scratch/model "${@:3}" "${second[@]}" 2>"$scratch/second" || { status=1 && tail "$scratch/second"; }
    wait $! || { status=1 && tail "$scratch/first"; }
    return $status
}

half=$((${FAULT_JOBS:-$(amount 28 140)} / 2))
check "a campaign of $((2 * half)) faulty jobs" noted in_pair "0 $half" "$half $half" campaign
for transport in $(amount shm "shm tcp verbs"); do
    hosts=ab
    [ "$transport" != shm ] || hosts=aa
    check "each call fails in turn, on $transport" noted in_pair "$hosts 0" "$hosts 1" env TUTTI_TRANSPORTS="$transport" scarcity
done
for transport in tcp verbs; do
    check "warm calls need no memory, on $transport" with_model env TUTTI_TRANSPORTS=$transport warm_calls
done
check "a peer overruns its ring, and writes again once it is cut off" with_model env TUTTI_TRANSPORTS=verbs overrun

if [ -z "$SANITIZERS" ]; then
    check "a short soak" launch 2 soak 200000 2000
    long check "10,000,000 calls and 100,000 communicators" noted launch 2 soak 10000000 100000
    long check "a soak on TCP" noted launch 2 TUTTI_TRANSPORTS=tcp soak 100000 5000
    long check "a soak on verbs, past the wrap of its segments' numbers" noted modelled 2 soak 1300000 2000
fi
finish
