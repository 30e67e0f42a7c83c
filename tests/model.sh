#!/bin/bash
# Real jobs on the verbs model: each feature, each fallback, several rails, and faults.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

right=(every_collective every_size same_bits barrier_waits communicators messages windows
    repeated_calls random_program)
wrong=(bad_arguments lone_bad_argument short_count missing_rank missing_message
    familiar_short_count uneven_counts_differ forgotten_request lone_barrier)
brief=(same_bits barrier_waits messages windows)
late=VERBS_MODEL_LATE=1

# job_on NAME RANKS NAME=VALUE...
job_on() {
    check "$1" modelled "${@:2}" "$late" job "${right[@]}" "${wrong[@]}"
}

job_on "DC alone" "$(amount 3 5)" TUTTI_RC_PEERS=0
job_on "RC alone, in host memory" "$(amount 3 5)" "$(has mlx5_0,no-dc,no-odp,memory=0)"
check "datatypes and neighbours" modelled 3 "$late" job datatypes neighbors
job_on "RC for one busy peer and DC for the rest, in NIC memory" 4 TUTTI_RC_PEERS=1 NIC_MEMORY=1
long job_on "NIC memory that runs out" 3 "$(has mlx5_0,memory=2048)" NIC_MEMORY=1
long job_on "two rails, and peers forgotten" 6 "$(has mlx5_0+mlx5_1)" TUTTI_PEER_CACHE=4 TUTTI_RC_PEERS=1
job_on "a device with none of the extras" 3 "$(has mlx5_0,no-dc,no-srq,no-atomics,no-odp,no-extended,memory=0)"
long check "every reduction, on time" modelled 3 job every_reduction thousands_of_communicators
long check "nodes of several ranks" with_model placed "a b a b b c" "$late" job "${right[@]}" "${wrong[@]}"
check "two rails, nodes of several ranks, and a small stack" \
    with_model placed "a b a b b c" "$late" "$(has mlx5_0+mlx5_1)" TUTTI_PEER_CACHE=4 job "${brief[@]}" small_stack
[ -n "$SANITIZERS" ] || check "a sender cannot fill its receiver" modelled 2 job flood
for device in mlx5_0 mlx5_0,no-dc mlx5_0,no-dc,no-srq; do
    check "an outage on $device: one line" lines 1 '^tutti: rank . .*: connected again to rank' \
        two_kinds "$device,down-after=30,down-for=700" "$device" STEPS=100 job random_program
done
for device in mlx5_0 mlx5_0,no-dc; do
    check "announced buffers and failed calls on $device" \
        modelled 2 "$(has "$device")" job sizes_differ_across_the_limit sender_comes_after_failure
done
check "the same by TCP" launch 2 TUTTI_TRANSPORTS=tcp job sizes_differ_across_the_limit sender_comes_after_failure
check "barriers by counters" modelled 4 "$late" TUTTI_VERBS_OFF=failover job barrier_waits communicators \
    random_program lone_barrier missing_rank
check "a progress thread" modelled 3 "$late" TUTTI_PROGRESS_THREAD=1 job random_threads windows
for device in no-streams no-dc-atomics no-extended; do
    check "a device with $device" modelled 3 "$late" "$(has "mlx5_0,$device")" job "${brief[@]}"
done
check "one host with DC and atomics, and one without" \
    two_kinds mlx5_0 mlx5_0,no-dc,no-atomics,no-srq,mtu=1024 "$late" job "${brief[@]}"
check "connections, when a third of all datagrams are lost" \
    modelled 5 VERBS_MODEL_LOSS=33 TUTTI_VERBS_OFF=dc job "${brief[@]}"
if [ -z "$SANITIZERS" ]; then
    for ways in TUTTI_RC_PEERS=2 $(long echo TUTTI_RC_PEERS=0 TUTTI_VERBS_OFF=dc,device-memory); do
        check "64 ranks with $ways" modelled 64 "$late" "$ways" STEPS=25 LARGEST=20000 job random_program
    done
fi

for device in mlx5_0 mlx5_0,no-odp; do
    check "buffers that are mapped anew, on $device" says 0 'registered [1-9]' \
        modelled 2 "$(has "$device")" TUTTI_CHUNK=1M TUTTI_REPORT=1 job remapped_buffers
done
check "memory from tutti_alloc stays registered" says 0 'reused [1-9]' \
    modelled 2 "$(has mlx5_0,no-odp)" TUTTI_CHUNK=1M TUTTI_REPORT=1 tutti-bench --memory tutti -m 1M:1M -n 3
check "the same, as it is freed and taken again" modelled 3 "$(has mlx5_0,no-odp)" FROM_TUTTI=100 job memory_from_tutti random_program
for kibibytes in 64 8192; do
    check "a memlock limit of $kibibytes KiB: one line of advice" lines 1 "ulimit -l unlimited" \
        modelled 3 VERBS_MODEL_MEMLOCK=$kibibytes "$(has mlx5_0,no-odp)" TUTTI_CHUNK=16M \
        tutti-bench bcast allreduce -m 16M:16M -n 1 -w 0
done

bench=(tutti-bench allreduce -m 2M:2M -n 8 -w 2)
report=TUTTI_REPORT=1
local_gids=gid=0/v1/fe80::%,gid=1/v2/fe80::%
check "the routable RoCE v2 GID is number 3" says 0 'transports verbs .* GID 3 ' \
    with_model placed "a b" "$(has "mlx5_0,$local_gids,gid=2/v1/10.0.0.%,gid=3/v2/10.0.0.%")" $report "${bench[@]}"
check "GID 7 on one host and 11 on another" says 0 'transports verbs .* GID 7 ' \
    two_kinds mlx5_0,gid=6/v1/10.0.0.1,gid=7/v2/10.0.0.1 mlx5_0,gid=10/v1/10.0.0.2,gid=11/v2/10.0.0.2 $report "${bench[@]}"
check "all GIDs are IPv6" says 0 'transports verbs .* GID 3 \(fd00::' \
    with_model placed "a b" "$(has "mlx5_0,$local_gids,gid=2/v1/fd00::%,gid=3/v2/fd00::%")" $report "${bench[@]}"
check "rails that the hosts name the other way round both carry data" lines 2 'rail .* bytes [0-9]{7}' \
    two_kinds mlx5_0,fabric=1+mlx5_1,fabric=2 mlx5_0,fabric=2+mlx5_1,fabric=1 $report "${bench[@]}"
check "a port that is down is skipped" lines 1 'rail mlx5_[01]' \
    with_model placed "a b" "$(has mlx5_0,down+mlx5_1)" $report "${bench[@]}"
check "ports that are not connected: both addresses" says 1 'not be connected.*10\.1\.0\.[12].* to 10\.1\.0\.[12]' \
    two_kinds mlx5_0,fabric=1,gid=0/v2/10.1.0.1 mlx5_0,fabric=2,gid=0/v2/10.1.0.2 TUTTI_TIMEOUT=1 \
    TUTTI_TRANSPORTS=verbs "${bench[@]}"
check "a port that fails for good in mid-call names the peer" says 1 'rank [01] \([ab]\) lost rank [01] \([ab]\): verbs on mlx5_0:1, GID .* on mlx5_0:1.*likely cause' \
    two_kinds mlx5_0,down-after=20 mlx5_0 TUTTI_LOST_AFTER=1 "${bench[@]}"
check "tutti-info shows features and reasons" lines 3 'features: dc .* atomics device-memory|mlx5_1:1: slower|mlx5_2:1: not active' \
    with_model env "$(has mlx5_0+mlx5_1,no-dc,speed=8+mlx5_2,down)" tutti-info

# deeply_checked DEVICES: the file must have all that was printed.
deeply_checked() {
    local status=0
    cd "$(mktemp -d)" && with_model placed "a a b" "$(has "$1")" tutti-info --check --deep >output || status=$?
    cat output
    grep -v '^this report is in' output | diff - tutti-check-*.txt && return $status
}
check "tutti-info --check --deep passes every path" lines 6 '^passed (default|dc|dc-no-streams|rc|rc-plain): .* of its 100 Gbit/s|^passed tcp' deeply_checked mlx5_0
check "and finds a device that spoils large writes" says 1 '^fix: the path default has failed .* wrong result' deeply_checked mlx5_0,broken=large-writes
finish
