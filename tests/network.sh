#!/bin/bash
# TCP between hosts, which are network namespaces, each with mpirun's daemon in it.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

# add_network NAME ADDRESS-OF-HOST-N [loose]: a switch with all hosts on it, or with their cables loose.
# The address is a list of words for `ip address add`.
add_network() {
    ip link add "$1" up type bridge
    for n in 1 2 3; do
        ip link add "$1-$n" mtu "${MTU:-1500}" up type veth peer name "$1" mtu "${MTU:-1500}" netns "host$n"
        ip -n "host$n" link set "$1" addrgenmode none
        [ -n "${3:-}" ] || ip link set "$1-$n" master "$1"
        read -ra words <<<"${2/N/$n}"
        ip -n "host$n" address add "${words[@]}" dev "$1"
        ip -n "host$n" link set "$1" up
    done
}

across() {
    local ranks=$1
    shift
    "$tests/support/on-host" host1 "timeout -k 5 ${PATIENCE:-120} ${MPIRUN:-mpirun} -n $ranks --map-by node \
        --host host1:2,host2:2,host3:2 --bind-to none --mca oob_tcp_if_include lan \
        --mca btl_tcp_if_include lan --mca pml ob1 --mca oob_tcp_dynamic_ipv4_ports 10000-10099 --mca btl_tcp_port_min_v4 10100 \
        --mca plm_rsh_agent $tests/support/on-host --mca rtc ^hwloc env $*"
}

mount -t tmpfs run /run
printf '127.0.0.1 localhost\n' >"$scratch/hosts"
for n in 1 2 3; do
    echo "10.9.$n.1 host$n" >>"$scratch/hosts"
    ip netns add "host$n"
    ip -n "host$n" link set lo up
done
mount --bind "$scratch/hosts" /etc/hosts
add_network lan 10.9.N.1/16

check "3 hosts of 2 ranks" across 6 job every_size same_bits short_count
if grep -qx reno /proc/sys/net/ipv4/tcp_congestion_control; then
    skip "only connections within a host get Reno" "it is the default"
else
    check "only connections within a host get Reno" \
        across 6 TUTTI_TRANSPORTS=tcp TUTTI_ALGORITHM=pairwise job unpaced_within_a_host
fi
check "one line says that the job falls back to TCP" \
    lines 1 "^tutti: using tcp, because of verbs: " across 3 job barrier_waits
check "no such line if TCP was asked for" \
    lines 0 "^tutti:" across 3 TUTTI_TRANSPORTS=shm,tcp job barrier_waits
check "shm alone cannot span hosts" \
    says 1 "spans nodes, but TUTTI_TRANSPORTS allows only shm" \
    across 3 TUTTI_TRANSPORTS=shm job barrier_waits

# Its link comes back afterwards, so that mpirun can end.
cat >"$scratch/cut" <<END
ip link set lan down
until [ \$(grep -c 'goes on' $scratch/output) = 2 ]; do sleep 0.2; done
ip link set lan up
END
vanishes() {
    OMPI_MCA_orte_enable_recovery=1 across 3 TUTTI_TRANSPORTS=tcp TUTTI_LOST_AFTER=2 "FAULT='sh $scratch/cut'" job outlive >"$scratch/output" 2>&1
    grep '^rank 0, after' "$scratch/output"
    [ "$(grep -Ec '^rank [01](, after .* lost rank 2 \(host3\): its node has not| goes on among 2)' "$scratch/output")" = 4 ]
}
check "a host's only link vanishes" noted vanishes

# outage SECONDS PROGRAM...: the job goes on after it, and one report has named a rank that was silent.
outage() {
    rm -f "$scratch/over"
    echo "(ip link set lan down; sleep $1; ip link set lan up; touch $scratch/over) >/dev/null 2>&1 &" >"$scratch/outage"
    says 0 'rank [0-2] \(host[1-3]\) does not answer' \
        across 3 TUTTI_LATE_AFTER=1 "FAULT='sh $scratch/outage'" FAULT_IS_OVER="$scratch/over" "${@:2}" carry_on
}
check "an outage of $(amount 4 30) s is reported, and ends no job" outage "$(amount 4 30)" job
has_interposer() {
    has_mpi openmpi && [ -e "$build/.libs/libtutti-mpi-openmpi.so" ]
}
if has_interposer; then
    always "an MPI program compiles" compile_for openmpi "$tests/mpi/demands.c" -o "$scratch/demands"
    PATIENCE=200 long check "under the interposer, nor does one of 130 s" outage 130 tutti-run "$scratch/demands"
fi

# walled HOST RULE COMMAND...: that host drops the calls that the rule of nftables describes.
walled() {
    local status=0
    ip netns exec "$1" nft "add table inet wall; add chain inet wall calls { type filter hook input priority 0; }
        add rule inet wall calls iifname != lo tcp flags & (syn|ack) == syn $2 drop" || return
    "${@:3}" || status=$?
    ip netns exec "$1" nft delete table inet wall
    return $status
}
closed='tcp dport != 10000-10299'
! has_interposer || check "a firewall between two of three hosts: all fall back at the start" \
    lines 1 '^tutti: leaving all calls .* TCP does not reach rank 1 \(host2\)' \
    walled host2 "ip saddr 10.9.3.1 $closed" across 3 TUTTI_TIMEOUT=1 tutti-run "$scratch/demands" count_ranks
check "TUTTI_TCP_PORTS gets through a firewall" lines 0 . \
    walled host2 "$closed" across 6 TUTTI_TRANSPORTS=shm,tcp TUTTI_TCP_PORTS=10200-10203 job same_bits
check "a range with too few ports" says 1 'TUTTI_TCP_PORTS=10200-10200 are in use' \
    across 6 TUTTI_TRANSPORTS=shm,tcp TUTTI_TCP_PORTS=10200-10200 job same_bits
check "tutti-info --check" lines 3 '^host[123] +tcp .* GB/s' across 6 tutti-info --check

# Every host has this address, as with a container bridge.
for n in 1 2 3; do
    ip -n "host$n" link add containers up type bridge
    ip -n "host$n" address add 172.17.0.1/16 dev containers
done
# This network's addresses have the most bits in common, and lead nowhere.
add_network broken 10.1.0.N/24 loose
check "it finds the one network of three that works" across 3 job same_bits

# carries NETWORK [NAME=VALUE...]: a job works, and its data goes that way.
carries() {
    local counter=/sys/class/net/$1/statistics/tx_bytes before
    before=$(ip netns exec host1 cat "$counter")
    lines 0 '^tutti:' across 3 TUTTI_TRANSPORTS=tcp "${@:2}" tutti-bench allreduce -m 4M:4M -n 1 -w 0 &&
        (($(ip netns exec host1 cat "$counter") - before > 4 << 20))
}

# Each bridge has a port, and so a speed, and its address differs from host to host.
for n in 1 2 3; do
    for k in {1..40}; do
        echo "link add br$k up type bridge"
        echo "link add port$k up master br$k type veth peer name guest$k"
        echo "link set guest$k up"
        echo "address add 172.20.$k.$n/24 dev br$k"
    done | ip -n "host$n" -batch -
done
check "among 40 bridges" carries lan
add_network six "fd00:6::N/64 nodad"
check "by IPv6" carries six TUTTI_TCP_INTERFACES=six
add_network near "fe80::N/64 nodad"
check "by link-local addresses" carries near "'TUTTI_TCP_INTERFACES=^lan,six'"
add_network routed 10.4.0.N/24
for n in 1 2 3; do
    ip -n "host$n" address add "10.5.0.$n/32" dev lo
    for m in 1 2 3; do
        ((m == n)) || ip -n "host$n" route add "10.5.0.$m" via "10.4.0.$m"
    done
done
check "by addresses on lo" carries routed TUTTI_TCP_INTERFACES=lo
MTU=9000 add_network jumbo 10.7.0.N/24
check "of several networks, the fastest" carries jumbo
MTU=9000 add_network twin 10.8.0.N/24

# shares LEAST MOST [NAME=VALUE...]: the percentage of a job's data that the second network carries.
shares() {
    local counters=(/sys/class/net/{jumbo,twin}/statistics/tx_bytes) before after
    mapfile -t before < <(ip netns exec host1 cat "${counters[@]}")
    lines 0 '^tutti:' across 3 TUTTI_TRANSPORTS=tcp "${@:3}" tutti-bench allreduce -m 16M:16M -n 10 -w 0 || return
    mapfile -t after < <(ip netns exec host1 cat "${counters[@]}")
    local first=$((after[0] - before[0])) second=$((after[1] - before[1]))
    local share=$((100 * (first < second ? first : second) / (first + second)))
    echo "the lesser of two networks carried $share%"
    ((share >= $1 && share <= $2))
}
check "two equal networks share large messages" noted shares 40 50
check "unless one socket is asked for" shares 0 0 TUTTI_TCP_SOCKETS=1
check "a random program on both" across 6 STEPS=60 LARGEST=2000000 job random_program
check "no interface of that name" says 1 'no interface that TUTTI_TCP_INTERFACES allows' \
    across 3 TUTTI_TRANSPORTS=tcp TUTTI_TCP_INTERFACES=absent0 job same_bits
finish
