#!/bin/bash
# Jobs under mpirun in which ranks disagree, lag or die, and strangers call; the trace; the check.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

# over TRANSPORT RANKS [NAME=VALUE...] PROGRAM...
over() {
    with_model launch "$2" TUTTI_TRANSPORTS="$1" "${@:3}"
}

reports_once() {
    "$@" TUTTI_LATE_AFTER=1 job stragglers >"$scratch/report" 2>&1 || return
    cat "$scratch/report"
    local line=0 pattern
    for pattern in '^tutti: call 4 on world, allreduce of 1 i32 with max: rank [0-9] .* has waited' \
        '^tutti:   rank 0 \(.*\) does not answer' \
        '^tutti:   rank 3 \(.*\) has not entered the call, and is outside Tutti; .*: 3 barrier, 2 allreduce' \
        '^tutti:   rank 5 \(.*\) has not entered the call, and is in call 1 on communicator .* world rank 3'; do
        line=$((line + 1))
        sed -n "${line}p" "$scratch/report" | grep -Eq "$pattern" || return
    done
    [ "$(wc -l <"$scratch/report")" = 4 ]
}

# outlives FAULT LAUNCH...: of 4 ranks, each survivor names the last, and goes on.
outlives() {
    OMPI_MCA_orte_enable_recovery=1 "${@:2}" FAULT="$1" job outlive 2>&1 | tee "$scratch/output"
    [ "$(grep -Ec '^rank [012](, after .* lost rank 3 \(| goes on among 3)' "$scratch/output")" = 6 ]
}

# shellcheck disable=SC2016
killed='kill -9 $PPID'
for transport in shm tcp verbs; do
    check "$transport: two roots" over $transport 2 job two_roots two_roots_at_the_end other_version
    check "$transport: a rank that computes, frees or aborts" \
        over $transport 3 job mismatch_while_computing freed_too_early abort_from_thread
    ! { is_long || [ $transport = tcp ]; } ||
        check "$transport: one report names the late ranks" reports_once over $transport 7
    check "$transport: a rank is killed" outlives "$killed" over $transport 4
done
check "a rank that is held up while it waits is not lost" over tcp 2 TUTTI_LOST_AFTER=1 job held_up_while_waiting
check "a rank exits" outlives exit launch 4
check "a rank is killed on another node" outlives "$killed" with_model placed "a a b c"
# shellcheck disable=SC2016
! has_mpi mpich || check "a rank is killed under MPICH's mpiexec" outlives "$killed" \
    timeout -k 5 60 mpiexec.mpich -disable-auto-cleanup -n 4 env --ignore-signal=USR1 sh -c 'env "$@"; true' -
! has_mpi openmpi5 || check "a rank is killed under Open MPI 5" outlives "$killed" \
    timeout -k 5 60 "$conda/openmpi5/bin/mpiexec" --runtime-options recoverable --oversubscribe -n 4 env

# dies_in_start_up ROUND LAUNCHER...: at that exchange with the launcher, or for 0 before the first.
# The survivors exit with 0, or Open MPI 5 would end the others as soon as the first has spoken.
dies_in_start_up() {
    OMPI_MCA_orte_enable_recovery=1 "${@:2}" --oversubscribe -n 3 sh -c 'job barrier_waits; true' : \
        -n 1 env DIE_AT_FENCE="$1" LD_PRELOAD="$build/tests/.libs/saboteur.so" job barrier_waits 2>&1 | tee "$scratch/output"
    [ "$(grep -c 'lost rank 3 (' "$scratch/output")" = 3 ]
}
for round in $(amount "0 3" "0 1 2 3"); do
    check "a rank is killed in round $round of the start" dies_in_start_up "$round" timeout -k 5 60 "$MPIRUN"
done
! has_mpi openmpi5 || check "the same under Open MPI 5" \
    dies_in_start_up 3 timeout -k 5 60 "$conda/openmpi5/bin/mpiexec" --runtime-options recoverable

starts_without_answers() {
    PATIENCE=60 launch 1 LOSE_QUERIES=1 LD_PRELOAD="$build/tests/.libs/saboteur.so" tutti-bench barrier -n 1 : \
        -n 1 sh -c 'sleep 2; exec tutti-bench barrier -n 1'
}
check "a launcher that answers no query holds up no start" starts_without_answers

rail_fails() {
    # shellcheck disable=SC2016
    lines 1 '^tutti: rank . \(.\): going on over other rails .* on mlx5_.:1, GID .* on mlx5_.:1' \
        with_model placed "a b c" bash -c '[ $PMIX_RANK != 1 ] || VERBS_MODEL_DEVICES=mlx5_0,$0-after=40+mlx5_1; exec "$@"' "$1" \
        tutti-bench allreduce barrier -m 2M:2M -n 40
}
VERBS_MODEL_DEVICES=mlx5_0+mlx5_1 check "a port goes down in mid-allreduce: one warning" rail_fails down
VERBS_MODEL_DEVICES=mlx5_0+mlx5_1 check "a request fails in mid-allreduce: one warning" rail_fails fail
long check "strangers call" over tcp 2 job strangers

leaves_nothing() {
    mount -t tmpfs -o size=4k full /dev/shm && head -c 4096 /dev/zero >/dev/shm/filler &&
        lines 1 '^tutti: transports shm' env PMIX_MCA_gds=hash "${MPIRUN:-mpirun}" -n 2 env TUTTI_REPORT=1 job every_size || return
    mkdir "$scratch/empty"
    # shellcheck disable=SC2016
    ! launch 3 TMPDIR="$scratch/empty" FAULT='kill -9 $(pgrep -P $(ps -o ppid= $PPID))' FAULT_IS_OVER=/nonexistent job carry_on &&
        [ "$(ls /dev/shm)$(ls -A "$scratch/empty")$(ss -Hlx | grep -F @)" = filler ] && umount /dev/shm
}
check "a full /dev/shm is no matter, and kill -9 leaves nothing" leaves_nothing

traces() {
    placed "a a b" TUTTI_TRANSPORTS=shm,tcp TUTTI_TRACE="$scratch/trace" job barrier_waits &&
        jq --exit-status '([.[] | select(.name == "thread_name") | .args.name] == ["rank 0 (a)", "rank 1 (a)", "rank 2 (b)"]) and
            ([.[] | select(.name == "barrier" and .args.call == 3)] | length == 3 and
             (map(.ts) | max) < (map(.ts + .dur) | min) + 1000)' "$scratch/trace"
}
check "the trace has a row for each rank, on one clock" traces
check "a trace that cannot be written is refused at the start" says 1 "cannot write the trace /nonexistent/x" \
    launch 2 TUTTI_TRACE=/nonexistent/x job barrier_waits

# checked DEVICES-OF-THE-THIRD-NODE
checked() {
    # shellcheck disable=SC2016
    VERBS_MODEL_DEVICES=mlx5_0,fabric=1+mlx5_1,fabric=2 with_model placed "a a b c" \
        bash -c '[ $PMIX_RANK != 3 ] || VERBS_MODEL_DEVICES=$0; exec tutti-info --check' "$1"
}
check "--check measures each port of each node" lines 6 '^[abc] +mlx5_[01]:1 .* GB/s' checked mlx5_0,fabric=1+mlx5_1,fabric=2
long check "--check finds a loose cable" says 1 '^fix: c: mlx5_1:1 reaches neither' checked mlx5_0,fabric=1+mlx5_1,fabric=9
long check "--check finds a port that is down" says 1 '^fix: c: mlx5_1:1 .*not active' checked mlx5_0,fabric=1+mlx5_1,down
check "--check finds a small MTU" says 1 '^fix: c: mlx5_0:1 has an MTU of 1024' checked mlx5_0,fabric=1,mtu=1024+mlx5_1,fabric=2
check "--check finds a low memlock limit" says 1 '^fix: a: .*ulimit -l' \
    with_model placed "a b" VERBS_MODEL_MEMLOCK=64 tutti-info --check
check "--check without RDMA" lines 2 '^[ab] +tcp .* GB/s' placed "a b" TUTTI_NICS=absent0 tutti-info --check
finish
