#!/bin/bash
# TCP between hosts, which are network namespaces, each with mpirun's daemon in it.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

# add_network NAME ADDRESS-OF-HOST-N [loose]: a switch with all hosts on it, or with their cables loose.
add_network() {
    ip link add "$1" up type bridge
    for n in 1 2 3; do
        ip link add "$1-$n" up type veth peer name "$1" netns "host$n"
        [ -n "${3:-}" ] || ip link set "$1-$n" master "$1"
        ip -n "host$n" address add "${2/N/$n}" dev "$1"
        ip -n "host$n" link set "$1" up
    done
}

across() {
    local ranks=$1
    shift
    "$tests/support/on-host" host1 "timeout -k 5 120 ${MPIRUN:-mpirun} -n $ranks --map-by node \
        --host host1:2,host2:2,host3:2 --bind-to none --mca oob_tcp_if_include lan \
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
    OMPI_MCA_orte_enable_recovery=1 across 3 TUTTI_TRANSPORTS=tcp "FAULT='sh $scratch/cut'" job outlive >"$scratch/output" 2>&1
    grep '^rank 0, after' "$scratch/output"
    [ "$(grep -Ec '^rank [01](, after .* lost rank 2 \(host3\): its node has not| goes on among 2)' "$scratch/output")" = 4 ]
}
check "a host's only link vanishes" noted vanishes
check "tutti-info --check" lines 3 '^host[123] +tcp .* GB/s' across 6 tutti-info --check

# Every host has this address, as with a container bridge.
for n in 1 2 3; do
    ip -n "host$n" link add containers up type bridge
    ip -n "host$n" address add 172.17.0.1/16 dev containers
done
# This network's addresses have the most bits in common, and lead nowhere.
add_network broken 10.1.0.N/24 loose
check "it finds the one network of three that works" across 3 job same_bits
finish
