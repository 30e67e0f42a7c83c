#!/bin/bash
# Real jobs under two switches, with the ranks placed on them by turns.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/switches.sh
. "$tests/support/switches.sh"
make_switches 4gbit

# carries LEAST MOST COLLECTIVE [NAME=VALUE...] [WRAPPER]: percentages of the least bytes on the uplink.
carries() {
    local before size=16M least=$((32 << 20))
    [ "$3" = allreduce ] || size=2M least=$((16 << 20))
    before=$(uplink_bytes)
    on_switches TUTTI_TRANSPORTS=tcp "${@:4}" tutti-bench "$3" -m $size:$size -n 1 -w 0 >"$scratch/table" || return
    local share=$((($(uplink_bytes) - before) * 100 / least))
    echo "$(awk 'END { print $NF }' "$scratch/table") sent $share% of the least"
    ((share >= $1 && share <= $2))
}

for collective in allreduce allgather; do
    check "$collective crosses once, told by TUTTI_SWITCH" noted carries 100 110 $collective TUTTI_SWITCH="$switch_list"
done
check "it crosses more often if it is not told" noted carries 150 1000 allgather

# shellcheck disable=SC2016
printf '#!/bin/sh\nSLURM_TOPOLOGY_ADDR=top.leaf$((PMIX_RANK %% 2)).n$PMIX_RANK.example exec "$@"\n' >"$scratch/as-slurm"
chmod +x "$scratch/as-slurm"
check "told by Slurm" carries 100 110 allgather SLURM_TOPOLOGY_ADDR_PATTERN=switch.switch.node "$scratch/as-slurm"

read -ra pmix_flags <<<"$(pkg-config --cflags pmix)"
always "a stand-in for a launcher compiles" cc -D_GNU_SOURCE -shared -fPIC "${pmix_flags[@]}" "$tests/support/pmix_switch.c" -o "$scratch/pmix.so"
check "told by PMIx" carries 100 110 allgather LD_PRELOAD="$scratch/pmix.so"

for wrong in 'a=,b=c' 'left,a=right' 'a=b=c'; do
    check "TUTTI_SWITCH=$wrong is refused" says 1 'TUTTI_SWITCH is .* must be a name' env TUTTI_SWITCH=$wrong tutti-info --config
done

measures_taper() {
    on_switches TUTTI_TRANSPORTS=tcp tutti-bench --tune "$scratch/tune" | grep -E 'taper|uplink' &&
        awk '$1 == "tcp_taper" { is_found = $3 >= 1 } END { exit !is_found }' "$scratch/tune" &&
        TUTTI_TUNING=$scratch/tune tutti-info --explain allreduce --transport tcp --nodes 64 --nodes-per-switch 16 >/dev/null
}
long check "--tune writes the uplinks' figures, and they load" noted measures_taper
finish
