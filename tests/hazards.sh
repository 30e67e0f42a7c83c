#!/bin/bash
# What real NICs and fabrics make slow or refuse, provoked and counted on the verbs model.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

only_dc=TUTTI_RC_PEERS=0
only_verbs=(TUTTI_TRANSPORTS=verbs TUTTI_TIMEOUT=8)
radix_8=(TUTTI_ALGORITHM=recursive TUTTI_RADIX=8 "$only_dc")
rails=(mlx5_0 mlx5_0+mlx5_1)

check "fresh buffers cause no page fault" modelled 2 hazards fresh_buffers
check "rails that are not connected keep no caller waiting for ARP" \
    two_kinds "mlx5_0,fabric=1,gid=0/v2/10.0.0.1+mlx5_1,fabric=2,gid=0/v2/10.0.0.2" \
    "mlx5_0,fabric=2,gid=0/v2/10.0.0.3+mlx5_1,fabric=1,gid=0/v2/10.0.0.4" "${only_verbs[@]}" hazards arp
check "a lost ARP loses no peer" with_model placed "a b" "$(has mlx5_0,lost-arps=1,gid=0/v2/10.0.0.%)" "${only_verbs[@]}" hazards arp
check "nor does one that only one side loses" \
    two_kinds mlx5_0,lost-arps=1,gid=0/v2/10.0.0.1 mlx5_0,gid=0/v2/10.0.0.2 "${only_verbs[@]}" hazards gather_from_all
check "a round by DC has all its messages in flight" noted modelled 57 "$(has mlx5_0,no-streams)" "${radix_8[@]}" hazards round_by_dc 8
long check "the same among nodes of 64 ranks" noted modelled 449 "${radix_8[@]}" hazards round_by_dc 64
check "connections follow the busy peers" modelled 4 TUTTI_RC_PEERS=1 TUTTI_ALGORITHM=pairwise hazards changing_partners
check "the same, when requests are late and datagrams lost" \
    modelled 4 TUTTI_RC_PEERS=1 TUTTI_ALGORITHM=pairwise VERBS_MODEL_LATE=1 VERBS_MODEL_LOSS=20 hazards changing_partners
check "buffers are registered with relaxed ordering" modelled 2 "$only_dc" hazards relaxed_ordering
check "an incast from 63 ranks always finds a receive" modelled 64 TUTTI_ALGORITHM=linear hazards incast
for many in 1 2; do
    check "changing counts register each buffer once on each of $many rails" noted \
        modelled 3 "$(has "${rails[many - 1]}")" "$only_dc" TUTTI_ALGORITHM=pairwise hazards changing_counts $many
    for peers in 16 0; do
        check "a large message takes one crossing on $many rails, with room for $peers connections" noted \
            modelled 2 "$(has "${rails[many - 1]}")" TUTTI_RC_PEERS=$peers hazards crossings $many
    done
done
check "a window narrows a key to the buffer that was passed" modelled 2 "$only_dc" hazards narrow_keys 1
check "without windows, that buffer is registered by itself" modelled 2 "$(has mlx5_0,no-windows)" "$only_dc" hazards narrow_keys 0
check "without a cache, middle sizes are copied" modelled 2 TUTTI_VERBS_OFF=cache "$only_dc" hazards without_cache
check "a barrier reads nothing across the bus" modelled 3 TUTTI_VERBS_OFF=failover hazards barriers
check "a first partition with limited membership" modelled 2 "$(has mlx5_0,first-pkey=7fff)" TUTTI_TIMEOUT=2 hazards gather_from_all

mkdir -p "$scratch/device/tc/1"
echo "Global tclass=106" >"$scratch/device/tc/1/traffic_class"
classy=$(has "mlx5_0,gid=0/v2/10.0.0.%,sysfs=$scratch/device")
check "RoCE takes the port's traffic class" modelled 2 "$classy" hazards traffic_class 106
check "unless the user names one" modelled 2 "$classy" TUTTI_TRAFFIC_CLASS=0 hazards traffic_class 0

check "looking for NICs binds no rank anew" modelled 2 hazards stays_bound
check "more peers than the cache holds need no new addresses" \
    modelled 12 TUTTI_PEER_CACHE=4 "$only_dc" TUTTI_ALGORITHM=pairwise hazards many_peers
check "an inline request goes with its doorbell" modelled 2 hazards inline_data 170
check "a device with 96 bytes of inline data gets them used" modelled 2 "$(has mlx5_0,inline=96,no-dc)" hazards inline_data 32
long check "480 connections without a shared receive queue" \
    modelled 481 "$(has mlx5_0,no-srq)" TUTTI_ALGORITHM=linear hazards gather_from_all

vlans=mlx5_0
for vlan in 0 1 2 3; do
    vlans+=,gid=$((4 * vlan))/v1/10.0.$vlan.1,gid=$((4 * vlan + 1))/v2/10.0.$vlan.1
    vlans+=,gid=$((4 * vlan + 2))/v1/fd0$vlan::1,gid=$((4 * vlan + 3))/v2/fd0$vlan::1
done
check "a port with four VLANs meets one that has only RoCE v1" \
    two_kinds "$vlans" mlx5_0,gid=0/v1/10.0.2.2 "${only_verbs[@]}" hazards gather_from_all

for defect in dc streams device-memory device-atomics odp relaxed-ordering; do
    check "broken $defect costs the feature and one line" \
        lines 1 "^tutti: ${defect/atomics/memory} has failed its loopback test on mlx5_0:1 of a, so 3 of 3 ranks" \
        with_model placed "a a b" "$(has "mlx5_0,broken=$defect")" "$only_dc" NIC_MEMORY=1 job windows
done
check "sound features cost no line" lines 0 '^tutti:' with_model placed "a a b" job same_bits

multicast=TUTTI_ALGORITHM=bcast:multicast
check "a small broadcast to 12 nodes is one send, unasked" modelled 12 hazards one_send
check "multicast with loss, repeats and a moving root" says 0 'multicast sent [1-9].* repaired [1-9]' \
    modelled 11 "$multicast" VERBS_MODEL_LATE=1 VERBS_MODEL_LOSS=10 TUTTI_REPORT=1 job small_broadcasts
check "multicast between nodes of several ranks" says 0 'multicast sent [1-9][0-9]* received [1-9]' \
    with_model placed "a b c a b a" "$multicast" TUTTI_REPORT=1 job small_broadcasts
check "a fabric that drops multicast leaves it to the tree" says 0 'multicast sent [0-9]+ received 0 repaired 0' \
    modelled 4 "$multicast" "$(has mlx5_0,broken=multicast)" TUTTI_REPORT=1 job small_broadcasts
check "so does one that loses most of it" modelled 4 "$multicast" VERBS_MODEL_LOSS=70 job small_broadcasts
check "a mismatch by multicast" modelled 4 "$multicast" job broadcast_of_other_size

check "an EFA is named in the line that announces TCP" says 0 'using tcp, because of verbs: .*rdmap0s6:1 is an AWS EFA' \
    with_model launch 2 TUTTI_TRANSPORTS=verbs,tcp "$(has rdmap0s6,efa)" job same_bits
# shellcheck disable=SC2016
check "so is a device that libibverbs does not show" says 0 'cxi0:1 is an HPE Slingshot.* bnxt_re0:1 is without a provider' \
    unshare --mount sh -c 'mount -t tmpfs none /sys/class && mkdir -p /sys/class/cxi/cxi0 /sys/class/infiniband/bnxt_re0 && exec "$@"' \
    sh tutti-info
finish
