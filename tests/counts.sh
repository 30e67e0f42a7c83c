#!/bin/bash
# What calls cost, counted on the verbs model; and the model itself, under programs of others.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

if [ -n "${SANITIZERS:-}" ]; then
    skip "counts" "the meter and the sanitizers both replace malloc"
    finish
    exit
fi

isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"

state_stays_flat() {
    local few many settings=(TUTTI_ALGORITHM=pairwise TUTTI_RADIX=2 TUTTI_PEER_CACHE=16 TUTTI_RC_PEERS=0)
    read -ra few < <(modelled 32 "${settings[@]}" counts state) &&
        read -ra many < <(modelled 64 "${settings[@]}" counts state) || return
    echo "queue pairs, registered bytes, heap at the start and afterwards: ${few[*]} at 32 ranks, ${many[*]} at 64"
    # What the caches hold afterwards varies by a few KiB. A record for each peer would be 32 more.
    [ "${few[*]:0:2}" = "${many[*]:0:2}" ] && ((many[2] - few[2] <= 32 * 64 && many[3] - few[3] < 16384))
}

# pair PROGRAM...: a server and its client.
pair() {
    local -x LD_LIBRARY_PATH=
    LD_PRELOAD=$scratch/model/libibverbs.so.1 timeout 60 "$@" &
    local server=$!
    for _ in {1..100}; do
        [ -z "$(ss -Hltn)" ] || break
        sleep 0.1
    done
    LD_PRELOAD=$scratch/model/libibverbs.so.1 timeout 60 "$@" 127.0.0.1 && wait "$server"
}

one_round=(TUTTI_ALGORITHM=recursive TUTTI_RADIX=3)
check "a warm 8-byte allreduce by RC" noted modelled 3 "${one_round[@]}" counts small
check "a warm 8-byte allreduce by DC" noted modelled 3 "${one_round[@]}" TUTTI_RC_PEERS=0 counts small
for ranks in 2 4 5; do
    check "a 16 MiB allreduce on $ranks ranks" noted modelled $ranks counts large
done
check "state after an alltoall" noted state_stays_flat
check "a barrier adds to counters in host memory" lines 4 ' 600 atomics, 0 on' \
    modelled 4 TUTTI_VERBS_OFF=failover TUTTI_RADIX=2 counts barrier
check "the settings reach the device, and flow labels differ" \
    lines 6 'level 3 class 104 pkey 0x8001 timeout 20 labels [2-9]' \
    modelled 6 VERBS_MODEL_DEVICES=mlx5_0,gid=0/v2/10.0.0.% TUTTI_VERBS_OFF=dc TUTTI_SERVICE_LEVEL=3 \
    TUTTI_TRAFFIC_CLASS=104 TUTTI_PKEY=0x8001 TUTTI_ACK_TIMEOUT=20 TUTTI_ALGORITHM=pairwise counts settings

check "ib_write_lat -c DC" with_model pair ib_write_lat -c DC -n 20 -F
check "ib_atomic_lat -c DC" with_model pair ib_atomic_lat -c DC -n 20 -F
check "ibv_rc_pingpong --dm" with_model pair ibv_rc_pingpong --dm --chk -n 20
finish
