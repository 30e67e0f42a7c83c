#!/bin/bash
# The native API and the interposer under each MPI's launcher. slurm.sh has srun.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

benchmarks() {
    lines 16 '^[a-z_]+,3,.*,0,[^,]+$' under "$@" tutti-bench all --csv -m 1k:1k -n 2 -w 0
}

# The program is built against that MPI, and the interposer against Debian's.
serves_under_open_mpi_5() {
    compile_for openmpi5 "$tests/mpi/program.c" -o "$scratch/five" &&
        lines 1 '^tutti: allreduce served 604 passed-on 1 ' under openmpi5 3 TUTTI_REPORT=1 tutti-run "$scratch/five" \
            extremes padding one_array send_across access_across intercommunicator threads callback_in_finalize
}

beside_mpi() {
    "mpicc.$1" -I"$tests/../include" "$tests/mpi/beside.c" -L"$build/.libs" -ltutti -o "$scratch/beside" &&
        under "$1" 3 "$scratch/beside" && under "$1" 3 TUTTI_TRANSPORTS=tcp "$scratch/beside"
}

for mpi in openmpi openmpi5 mpich intel; do
    if has_mpi $mpi; then
        check "tutti-bench under $mpi" benchmarks $mpi 3
        check "the same by TCP" benchmarks $mpi 3 TUTTI_TRANSPORTS=tcp
    else
        skip "tutti-bench under $mpi" "not installed"
    fi
done
for mpi in openmpi mpich; do
    ! has_mpi $mpi || check "a program that links both Tutti and $mpi" beside_mpi $mpi
done
! has_mpi openmpi5 || check "the interposer under Open MPI 5" serves_under_open_mpi_5
if has_mpi mpich; then
    check "a bad setting on one rank fails all, by PMI" says 1 'rank 0 .*TUTTI_RADIX is "1"' \
        under mpich 1 TUTTI_RADIX=1 job barrier_waits : -n 2 job barrier_waits
    check "a launcher that offers no socket" says 1 'srun --mpi=pmix' mpiexec.mpich -pmi-port -n 2 job barrier_waits
fi
check "a PMI_FD that leads nowhere" says 1 "lost the launcher's PMI server" \
    env PMI_FD=0 PMI_RANK=0 PMI_SIZE=2 job barrier_waits
finish
