#!/bin/bash
# The interposer and tutti-run, under programs that each MPI's own wrappers have built.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

# Open MPI's tuned collectives mishandle ranks that use different datatypes, so they are no reference.
export OMPI_MCA_coll=basic,self,libnbc,inter
# MPICH 4.0's own choice crashes on a reduce in place at a root other than 0.
export MPIR_CVAR_DEVICE_COLLECTIVES=none
reported=(TUTTI_REPORT=1 tutti-run)
all_served='^tutti: [a-z_]+ served [1-9][0-9]* passed-on 0 '

compile() {
    compile_for "$1" "$tests/mpi/program.c" -o "$scratch/program-$1" &&
        compile_for "$1" "$tests/mpi/requests.c" -o "$scratch/requests-$1" &&
        compile_differential "$1" "$scratch/differential-$1"
}

# agrees REFERENCE-MPI MPI RANKS SEED STEPS [NAME=VALUE...]
# Tutti serves all 22 collectives in all three forms. The host gets only the two barriers of each step
# that frees with a callback, and on more than 4 ranks the long requests with a user's op.
agrees() {
    local reference=$1 results served=$all_served
    shift
    (($2 <= 4)) || served="$served|^tutti: (i(allreduce|reduce|scan|exscan)[a-z_]*|[a-z_]+_init) served [1-9]"
    results=$(mktemp -d) && mkdir "$results"/{host,tutti} &&
        under "$reference" "$2" AS_REFERENCE=1 "${@:5}" "$scratch/differential-$reference" "$3" "$4" "$results/host/rank" &&
        lines 66 "^tutti: barrier served [1-9][0-9]* passed-on $((2 * $(grep -c callbacks "$results/host/rank.0"))) |$served" \
            under "$1" "$2" "${@:5}" "${reported[@]}" "$scratch/differential-$1" "$3" "$4" "$results/tutti/rank" &&
        [ "$(cat "$results"/host/* | wc -l)" = $(($2 * $4)) ] && diff -r "$results"/{host,tutti}
}

# from_fortran MPI BINDING. Only Open MPI 4 lacks the persistent collectives.
from_fortran() {
    local flags=(-w -fallow-argument-mismatch "-D$2" "$tests/mpi/program.F90" -o "$scratch/fortran") rows=19
    [ "$1" = openmpi ] || { flags+=(-DHAS_PERSISTENT) && rows=20; }
    case $1 in
    openmpi5) gfortran -I"$conda/$1/include" "${flags[@]}" -L"$conda/$1/lib" -Wl,-rpath,"$conda/$1/lib" -lmpi_mpifh ;;
    *) "mpif90.$1" "${flags[@]}" ;;
    esac && lines $rows "$all_served" under "$1" 3 "${reported[@]}" "$scratch/fortran"
}

requests_work() {
    under "$1" 2 "${@:2}" tutti-run "$scratch/requests-$1" gaps_take_no_memory moves_in_other_calls moves_while_computing \
        outlive_their_handles freed_while_running ended_by_other_threads statuses_of_arrays errors_in_statuses
}

# Each constant and each function of the interposer's own header, beside those of MPICH's.
has_standard_header() {
    local header=$tests/../src/mpi/standard_abi.h
    {
        echo '#include <mpi.h>' && grep -vE '^(#|typedef|/\*| \*|    int |} MPI_Status)' "$header" && echo 'int main(void) { return 0'
        sed -n 's/^#define \(MPI_[A-Z0-9_]*\) \(.*\)/|| \1 != \2/p' "$header" && echo '|| sizeof(MPI_Status) != 32; }'
    } >"$scratch/header.c" && compile_for abi -Werror "$scratch/header.c" -o "$scratch/header" && "$scratch/header"
}

from_cxx() {
    "mpicxx.$1" -DOMPI_SKIP_MPICXX "$tests/mpi/program.cpp" -o "$scratch/cxx" &&
        lines 1 "$all_served" under "$1" 2 "${reported[@]}" "$scratch/cxx"
}

for mpi in openmpi mpich; do
    if ! has_mpi $mpi || [ ! -e "$build/.libs/libtutti-mpi-$mpi.so" ]; then
        skip "$mpi" "not installed"
        continue
    fi
    program=$scratch/program-$mpi
    always "$mpi: programs compile" compile $mpi
    check "$mpi: tutti-run picks its interposer" says 0 "libtutti-mpi-$mpi.so$" tutti-run --which "$program"
    tame=()
    [ $mpi = openmpi ] || tame=(TAME_ALLGATHERV=1)
    check "$mpi: a random program on 2 ranks" agrees $mpi $mpi 2 1 1500 "${tame[@]}"
    check "$mpi: one on 3 ranks, by TCP" agrees $mpi $mpi 3 2 600 "${tame[@]}" TUTTI_TRANSPORTS=tcp
    [ ! -e "$scratch/differential-openmpi" ] ||
        long check "$mpi: one on 5 ranks, against Open MPI" agrees openmpi $mpi 5 3 600
    check "$mpi: the standard's corners" lines 1 '^tutti: allreduce served 604 passed-on 1 ' \
        under $mpi 3 "${reported[@]}" "$program" extremes padding one_array send_across access_across \
        intercommunicator threads shadows_come_and_go callback_in_finalize
    check "$mpi: requests, and large datatypes" requests_work $mpi
    check "$mpi: the same by TCP" requests_work $mpi TUTTI_TRANSPORTS=tcp
    check "$mpi: errors go to the handler" under $mpi 3 tutti-run "$program" bad_arguments mismatch
    check "$mpi: C++" from_cxx $mpi
    for binding in MPIF_H USE_MPI USE_MPI_F08; do
        check "$mpi: Fortran, $binding" from_fortran $mpi $binding
    done
    check "$mpi: a script that starts the program" lines 1 "$all_served" \
        under $mpi 2 "${reported[@]}" sh -c "ls / >/dev/null && $program padding"
    check "$mpi: TUTTI_LEAVE_TO_HOST" lines 2 '^tutti: (barrier served 0 passed-on 1|allreduce served 1) ' \
        under $mpi 2 TUTTI_LEAVE_TO_HOST='bcast, MPI_Barrier' "${reported[@]}" "$program" padding send_across
    for setting in TUTTI_RADIX=none TUTTI_LEAVE_TO_HOST=all; do
        check "$mpi: all fall back if one rank has $setting" \
            lines 1 "^tutti: leaving all calls to the host MPI: .*${setting%=*}" \
            under $mpi 1 $setting tutti-run "$program" send_across : -n 1 tutti-run "$program" send_across
    done
done

# MVAPICH fails an assertion of its own on an op that does not commute, so one MPI is the reference for all.
for mpi in openmpi5 mpich5 abi mvapich; do
    if ! has_mpi $mpi || [ ! -e "$scratch/program-openmpi" ] || [ ! -e "$build/.libs/libtutti-mpi-$(abi_of $mpi).so" ]; then
        skip "$mpi" "not installed"
        continue
    fi
    always "$mpi: programs compile" compile $mpi
    check "$mpi: tutti-run picks its interposer" says 0 "libtutti-mpi-$(abi_of $mpi).so$" tutti-run --which "$scratch/program-$mpi"
    check "$mpi: a random program on 2 ranks" agrees openmpi $mpi 2 4 "$(amount 700 3000)"
    long check "$mpi: one on 3 ranks" agrees openmpi $mpi 3 5 700
    check "$mpi: requests, and large datatypes" requests_work $mpi
done
[ ! -e "$scratch/program-openmpi5" ] || check "openmpi5: Fortran" from_fortran openmpi5 MPIF_H
if [ -e "$scratch/program-abi" ]; then
    check "abi: the interposer's header agrees with MPICH's" has_standard_header
    # This host returns success for a bad argument once the program's handler has run, so those are left out.
    check "abi: the standard's corners" under abi 2 TUTTI_REQUIRED=1 tutti-run "$scratch/program-abi" extremes padding \
        one_array send_across intercommunicator mismatch callback_in_finalize
    check "abi: another interposer says so" lines 1 '^tutti: leaving all calls .* try tutti-run --mpi=abi$' \
        under abi 2 tutti-run --mpi mpich "$scratch/program-abi" padding
fi

if [ -e "$scratch/program-openmpi" ] && [ -e "$scratch/program-mpich" ]; then
    for pair in openmpi/mpich mpich/openmpi; do
        check "the wrong interposer says so, and leaves all to ${pair#*/}" \
            lines 1 "^tutti: leaving all calls .* try tutti-run --mpi=${pair#*/}$" under "${pair#*/}" 2 \
            tutti-run --mpi "${pair%/*}" "$scratch/program-${pair#*/}" padding one_array intercommunicator
    done
    check "TUTTI_REQUIRED makes that an error" says 1 'TUTTI_REQUIRED is set.* try tutti-run --mpi=openmpi' \
        env TUTTI_REQUIRED=1 tutti-run --mpi mpich "$scratch/program-openmpi"
    mkdir -p "$scratch"/partial/{bin,lib}
    cp "$build/.libs/libtutti-mpi-openmpi.so" "$scratch/partial/lib"
    check "all fall back if a rank cannot load libtutti" lines 1 '^tutti: leaving all .* rank 1: .*libtutti.so.0: ' \
        under openmpi 1 tutti-run "$scratch/program-openmpi" send_across : \
        -n 1 env LD_PRELOAD="$scratch/partial/lib/libtutti-mpi-openmpi.so" "$scratch/program-openmpi" send_across
    if [ -z "$SANITIZERS" ] && (($(awk '/MemAvailable/ {print $2}' /proc/meminfo) > 10 << 20)); then
        long check "an element of more than 2 GiB" under openmpi 2 tutti-run "$scratch/program-openmpi" huge_element
    fi
fi

echo 'int main(void) { return 0; }' >"$scratch/empty.c"
cc -shared "$scratch/empty.c" -Wl,-soname,libmpi.so.99 -o "$scratch/libmpi.so.99"
cc "$scratch/empty.c" -Wl,--no-as-needed,-rpath,"$scratch" "$scratch/libmpi.so.99" -o "$scratch/strange"
cc -static "$scratch/empty.c" -o "$scratch/static"
check "tutti-run and an unknown MPI" says 125 'uses libmpi.so.99, for which there is no' tutti-run "$scratch/strange"
check "tutti-run and a static program" says 125 'linked statically' tutti-run "$scratch/static"
check "tutti-run and no such program" says 127 'absent is not in PATH' tutti-run absent
check "tutti-run passes arguments and the status" says 3 '^--help a b$' tutti-run sh -c 'echo "$@"; exit 3' - --help 'a b'
finish
