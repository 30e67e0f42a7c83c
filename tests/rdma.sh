#!/bin/bash
# The verbs transport on Soft-RoCE, across virtual machines that boot once for all checks.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

if [ ! -e /run/lab ]; then
    if [ "$(uname -m)" = x86_64 ]; then
        "$tests/lab/lab" -n "$(amount 2 3)" -r 2 -t 1500 "$tests/rdma.sh"
        exit
    fi
    skip "Soft-RoCE" "the lab runs this host's programs on x86-64"
    finish
    exit
fi

# across NODES RANKS-PER-NODE [NAME=VALUE...] PROGRAM...
across() {
    local hosts
    hosts=$(seq -s , -f "node%g:$2" 0 $(($1 - 1)))
    timeout -k 5 240 mpirun --host "$hosts" --bind-to none \
        env LD_LIBRARY_PATH="$LD_LIBRARY_PATH" TUTTI_TRANSPORTS=shm,verbs TUTTI_NICS=rxe0 "${@:3}"
}

packets_received() {
    on "node$1" rdma statistic show link rxe0/1 | grep -oP 'rcvd_pkts \K\d+'
}

# Each node must take in the largest allreduce's data at least once, in packets of 4 KiB.
sweeps_by_rdma() {
    local machines=$1 before=() after
    for ((n = 0; n < machines; n++)); do
        before[n]=$(packets_received "$n")
    done
    lines 2 '^(allreduce|bcast),[0-9]+,16777216,.*,0,[^,]+$' \
        across "$machines" "$2" tutti-bench allreduce bcast barrier -d u8 -b 0 -e 16M -f 16 -n 1 -w 0 --csv >"$scratch/sweep" ||
        { cat "$scratch/sweep" && return 1; }
    for ((n = 0; n < machines; n++)); do
        after=$(packets_received "$n")
        echo "node$n received $((after - before[n])) RDMA packets"
        ((after - before[n] >= 4096)) || return
    done
}

bytes_received() {
    on node1 cat "/sys/class/net/$1/statistics/rx_bytes"
}

shares_the_load() {
    local first second
    first=$(bytes_received eth1)
    second=$(bytes_received eth2)
    across 2 1 TUTTI_NICS=rxe0,rxe1 tutti-bench allreduce -m 8M:8M -n 1 -w 0 || return
    first=$(($(bytes_received eth1) - first))
    second=$(($(bytes_received eth2) - second))
    echo "the rails carried $first and $second bytes"
    ((first * 3 >= second * 2 && second * 3 >= first * 2))
}

conforms() {
    conformance 1 >"$scratch/real" &&
        VERBS_MODEL_FABRIC=$scratch/fabric VERBS_MODEL_DEVICES=mlx5_0,gid=1/v2/10.0.0.1 \
            LD_PRELOAD=$build/tests/model/.libs/libibverbs.so conformance 1 | diff "$scratch/real" -
}

check "the verbs model answers as Soft-RoCE does" conforms
check "each of two rails carries 40% of a large allreduce" noted shares_the_load
long check "windows and barriers by atomics" says 0 'atomics [1-9]' \
    across 2 2 TUTTI_VERBS_OFF=failover TUTTI_REPORT=1 job windows lone_barrier
long check "connections by librdmacm" says 0 'features .*rdmacm' \
    across 3 1 TUTTI_RDMACM=1 TUTTI_REPORT=1 job same_bits messages windows
long check "buffers that are mapped anew, with the cache on" says 0 'reused [1-9]' \
    across 2 1 TUTTI_REPORT=1 TUTTI_CHUNK=1M job remapped_buffers
for machines in $(amount 2 "2 3"); do
    for ranks in $(amount 1 "1 2"); do
        check "0 B to 16 MiB by RDMA on $machines nodes of $ranks ranks" \
            noted sweeps_by_rdma "$machines" "$ranks"
    done
done
long check "results and errors, against the reference" across 3 1 job same_bits short_count missing_rank
long check "a random program" across 3 1 STEPS=120 LARGEST=300000 job random_program messages
long check "a random program, with a node level and a progress thread" \
    across 2 2 STEPS=80 SEED=2 LARGEST=300000 TUTTI_PROGRESS_THREAD=1 job random_program
long check "the routable GID is chosen unaided, and verbs works within a node" \
    lines 1 'transports verbs on rxe0:1, GID 1 \(10.77.1.1\)' \
    across 1 2 TUTTI_TRANSPORTS=verbs TUTTI_REPORT=1 tutti-bench -m 256k:256k -n 1 -w 0
long check "under a low memlock limit, large messages are copied, with advice" \
    says 0 "ulimit -l unlimited" across 2 1 TUTTI_CHUNK=1M prlimit --memlock=262144 \
    setpriv --bounding-set -ipc_lock tutti-bench bcast -m 1M:1M -n 1 -w 0

long check "tutti-info --check" lines 4 '^node[01] +rxe[01]:1 .* GB/s' across 2 1 TUTTI_NICS= tutti-info --check
long check "tutti-info --check --deep" noted lines 5 '^passed ' across 2 1 env --chdir=/run/tmp "$build/tutti-info" --check --deep
check "a memory window narrows a key" says 0 'windows-bound [1-9]' across 2 1 TUTTI_REPORT=1 job parts_of_buffers

packets_sent() {
    rdma statistic show link rxe0/1 | grep -oP 'sent_pkts \K\d+'
}

# root_sends ALGORITHM: the root's packets, and its bytes in payloads of 896, for 100 broadcasts. The
# shorter job has all the start-up, and the broadcasts that go by the tree at first.
root_sends() {
    local packets=() bytes=()
    for calls in 500 1500 ""; do
        packets+=("$(packets_sent)")
        bytes+=("$(</sys/class/net/eth1/statistics/tx_bytes)")
        [ -z "$calls" ] || across 3 1 TUTTI_ALGORITHM="bcast:$1" TUTTI_RADIX=3 STEPS="$calls" job broadcasts_alone || return
    done
    echo $(((packets[2] - 2 * packets[1] + packets[0]) / 10)) $(((bytes[2] - 2 * bytes[1] + bytes[0]) / 8960))
}

# Votes, requests and their acknowledgements are packets too, so it is the bytes that count the copies.
sends_one_copy() {
    local multicast tree
    read -ra multicast < <(root_sends multicast) && read -ra tree < <(root_sends tree) || return
    echo "for 100 broadcasts the root sent ${multicast[0]} packets and ${multicast[1]} payloads' worth by multicast, and ${tree[0]} and ${tree[1]} by the tree"
    ((multicast[0] < tree[0] && multicast[1] < 150 && tree[1] >= 200))
}

multicasts_with_loss() {
    local status=0
    tc qdisc add dev eth1 root netem loss 5% || return
    says 0 'multicast sent [1-9][0-9]* received [1-9]' \
        across 3 1 TUTTI_ALGORITHM=bcast:multicast TUTTI_ACK_TIMEOUT=14 TUTTI_REPORT=1 job small_broadcasts | grep 'verbs multicast' || status=1
    tc -s qdisc show dev eth1 | grep -E 'dropped [1-9]' || status=1
    tc qdisc del dev eth1 root
    return $status
}

if is_long; then
    # The virtual NICs filter multicast, and Soft-RoCE does not tell them of its groups.
    for n in 0 1 2; do
        on "node$n" ip link set eth1 allmulticast on promisc on
    done
    check "a broadcast by multicast is one copy" noted sends_one_copy
    check "broadcasts by multicast are right" says 0 'multicast sent [1-9][0-9]* received [1-9]' \
        across 3 1 TUTTI_ALGORITHM=bcast:multicast TUTTI_REPORT=1 job small_broadcasts
    check "and so they are when 5% of a node's packets are lost" noted multicasts_with_loss
fi

with_packet_loss() {
    local status=0
    on node1 tc qdisc add dev eth1 root netem loss 1% || return
    across 2 1 TUTTI_ACK_TIMEOUT=15 STEPS=60 LARGEST=300000 job random_program carry_on || status=$?
    on node1 tc -s qdisc show dev eth1 | grep -E 'dropped [1-9]' || status=1
    on node1 tc qdisc del dev eth1 root
    return $status
}
long check "1% of all packets are lost" noted with_packet_loss

# rides_out_outage CUT MEND [NAME=VALUE...]: it outlasts the retries, which these settings shorten.
rides_out_outage() {
    on node1 rm -f /run/up
    lines 1 '^tutti: .* connected again to rank' across 2 1 TUTTI_ACK_TIMEOUT=14 TUTTI_RETRIES=3 "${@:3}" FAULT_IS_OVER=/run/up \
        FAULT="sleep 1; $1; sleep 4; $2; touch /run/up" job carry_on
}
# Soft-RoCE leaves the kernel's management queue pair in the error state after a link has been down,
# and then no program can use librdmacm. So this check drops packets, and comes before those below.
long check "the only rail drops all packets for 4 s, with librdmacm" noted rides_out_outage \
    "tc qdisc add dev eth1 root netem loss 100%" "tc qdisc del dev eth1 root" TUTTI_RDMACM=1

loses_a_rail() {
    local status=0
    lines 1 '^tutti: .* going on over other rails' across 2 1 TUTTI_NICS=rxe0,rxe1 FAULT_IS_OVER=/run/down \
        FAULT="sleep 1; ip link set eth1 down; touch /run/down" job carry_on || status=$?
    on node1 ip link set eth1 up
    return $status
}
long check "a rail is taken down in mid-allreduce" noted loses_a_rail

check "the only rail is down for 4 s" noted rides_out_outage "ip link set eth1 down" "ip link set eth1 up"

# outlives FAULT. mpirun may wait for ever for a node that is gone, so it is ended by hand.
outlives() {
    OMPI_MCA_orte_enable_recovery=1 timeout -k 5 200 mpirun --host node0,node1,node2 --bind-to none env LD_LIBRARY_PATH="$LD_LIBRARY_PATH" \
        TUTTI_TRANSPORTS=verbs TUTTI_NICS=rxe1 TUTTI_LOST_AFTER=10 FAULT="$1" job outlive >"$scratch/output" 2>&1 &
    until [ "$(grep -c 'goes on among 2' "$scratch/output")" = 2 ] || ! kill -0 $! 2>/dev/null; do
        sleep 0.5
    done
    kill $! 2>/dev/null
    wait $!
    grep '^rank [01], after' "$scratch/output"
    [ "$(grep -Ec "^rank [01](, after .* lost rank 2 \(node2\):| goes on among 2)" "$scratch/output")" = 4 ]
}
# shellcheck disable=SC2016
long check "a rank is killed" noted outlives 'kill -9 $PPID'
long check "a node is powered off" noted outlives 'busybox poweroff -f'
finish
