# Eight hosts, which are network namespaces. They hang on two bridges by turns, and one slow link
# joins those. Source it after `isolate`.
# shellcheck shell=bash disable=SC2154

readonly host_list=host0,host1,host2,host3,host4,host5,host6,host7
# shellcheck disable=SC2034
readonly switch_list='host[0246]=even,host[1357]=odd'

# make_switches RATE-OF-THE-UPLINK
make_switches() {
    local sides=(even odd)
    mount -t tmpfs run /run
    echo "127.0.0.1 localhost" >"$scratch/hosts"
    ip link add up-even mtu 9000 type veth peer name up-odd mtu 9000
    for side in "${sides[@]}"; do
        ip link add "$side" up type bridge
        ip link set "up-$side" up master "$side"
        tc qdisc add dev "up-$side" root tbf rate "$1" burst 256k latency 50ms
    done
    for n in {0..7}; do
        echo "10.9.0.1$n host$n" >>"$scratch/hosts"
        ip netns add "host$n"
        ip link add "port$n" mtu 9000 up master "${sides[n % 2]}" type veth peer name lan mtu 9000 netns "host$n"
        ip -n "host$n" address add "10.9.0.1$n/24" dev lan
        ip -n "host$n" link set lan up
        ip -n "host$n" link set lo up
    done
    mount --bind "$scratch/hosts" /etc/hosts
}

# Prints what the uplink has carried in both directions, headers included.
uplink_bytes() {
    ip -j -s link show up-even | jq '.[0].stats64 | .tx.bytes + .rx.bytes'
}

# on_switches [NAME=VALUE...] PROGRAM..., under Open MPI
on_switches() {
    "$tests/support/on-host" host0 "timeout -k 5 300 mpirun.openmpi --host $host_list --bind-to none --mca pml ob1 --mca btl tcp,self \
        --mca mpi_yield_when_idle 1 --mca plm_rsh_agent $tests/support/on-host --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc env ${*@Q}"
}
