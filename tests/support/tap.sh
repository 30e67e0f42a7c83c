# What the test scripts share. Each prints TAP, and runs from the top of a build directory.
# shellcheck shell=bash
set -uo pipefail

tests=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$PWD

# No packet may leave the test, so it starts again as root of a network that has only loopback.
isolate() {
    if [ -z "${TEST_IS_ISOLATED:-}" ]; then
        if ! unshare --map-root-user --net --mount true; then
            echo "Bail out! These tests need user namespaces: sysctl kernel.unprivileged_userns_clone=1"
            exit 1
        fi
        TEST_IS_ISOLATED=1 unshare --map-root-user --net --mount "$0"
        exit
    fi
    ip link set lo up
}

for name in "${!TUTTI_@}"; do
    unset "$name"
done
export PATH=$build/.libs:$build/tests:$build:$PATH:/usr/sbin:/sbin
export LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Naming the functions behind PMIx's leaks costs every process a fifth of a second at its end.
export LSAN_OPTIONS=suppressions=$tests/support/leaks.supp:print_suppressions=0:symbolize=${SYMBOLIZE:-0}

scratch=$(mktemp -d) || exit
export TMPDIR=$scratch
count=0 offered=0
trap 'rm -rf "$scratch"' EXIT

# The tests come in two lengths. The quick run leaves out whatever stands behind `long`.
is_long() {
    [ -n "${LONG_TESTS:-}" ]
}

# long COMMAND...
long() {
    ! is_long || "$@"
}

# amount QUICK LONG: prints the one for this run.
amount() {
    if is_long; then echo "$2"; else echo "$1"; fi
}

# check NAME COMMAND...: one test, which passes if the command does. With EVERY=N, only one in N runs.
check() {
    ((offered++ % ${EVERY:-1} != 0)) || always "$@"
}

# always NAME COMMAND...: the same for a test that later ones build on.
always() {
    local name=$1 started=$SECONDS
    shift
    count=$((count + 1))
    if ("$@") >"$scratch/log" 2>&1 </dev/null; then
        echo "ok $count - $name ($((SECONDS - started)) s)"
        [ "$1" != noted ] || sed 's/^/# /' "$scratch/log"
    else
        echo "not ok $count - $name"
        tail -n 40 "$scratch/log" | sed 's/^/# /'
    fi
}

# check NAME noted COMMAND...: its output is shown even if it passes.
noted() {
    "$@"
}

skip() {
    count=$((count + 1))
    echo "ok $count - $1 # SKIP $2"
}

finish() {
    echo "1..$count"
}

# launch RANKS [NAME=VALUE...] PROGRAM...
launch() {
    local ranks=$1
    shift
    timeout -k 5 "${PATIENCE:-300}" "${MPIRUN:-mpirun}" -n "$ranks" --oversubscribe env "$@"
}

# placed "NODE-OF-RANK-0 NODE-OF-RANK-1 ..." [NAME=VALUE...] PROGRAM...
# Ranks with different host names share no memory, so one machine can stand for several nodes.
placed() {
    local nodes
    read -ra nodes <<<"$1"
    launch "${#nodes[@]}" "$tests/support/as-node" "$@"
}

# says STATUS PATTERN COMMAND...: the command ends so, and a line of its output matches.
says() {
    local expected=$1 pattern=$2 output status=0
    shift 2
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [ "$status" = "$expected" ] && grep -Eq -- "$pattern" <<<"$output"
}

# lines COUNT PATTERN COMMAND...: the command succeeds, and just so many lines match.
lines() {
    local expected=$1 pattern=$2 output status=0
    shift 2
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [ "$status" = 0 ] && [ "$(grep -Ec -- "$pattern" <<<"$output")" = "$expected" ]
}
