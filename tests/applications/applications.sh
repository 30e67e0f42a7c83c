# Programs of others, as their distributors built them. Each function runs one in the current folder,
# on 2 ranks, and prints its results. Its arguments come before the program: tutti-run, or nothing.
# SCALE lengthens the runs.
# shellcheck shell=bash disable=SC2154 # tap.sh sets $tests, and mpis.sh $conda

# shellcheck disable=SC2034 # for the scripts that source this
applications=(hpcc lammps gromacs mpi4py fortran imb pipecg pgmres petsc_neighbor fft)
inputs=$tests/applications
scale=${SCALE:-1}
petsc=$(echo /usr/lib/petscdir/petsc*/*-real/lib/python3/dist-packages)
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

has_application() {
    case $1 in
    hpcc) command -v hpcc ;;
    lammps) command -v lmp ;;
    gromacs) command -v gmx_mpi ;;
    mpi4py) /usr/bin/python3 -c 'import mpi4py, numpy' ;;
    fortran) command -v gfortran ;;
    imb) has_mpi intel ;;
    pipecg | pgmres | petsc_neighbor) [ -d "$petsc/petsc4py" ] ;;
    fft) /usr/bin/python3 -c 'import mpi4py_fft' ;;
    esac >/dev/null 2>&1
}

# From the package's example, for a matrix of that order on a grid of 1 x 2.
write_hpcc_input() {
    sed -E "s/^[0-9]+( +Ns)/$1\1/; s/^[0-9]+( +Ps)/1\1/" /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
    rm -f hpccoutf.txt
}

read_hpcc_output() {
    grep -qx Success=1 hpccoutf.txt &&
        grep -E '^(Success|HPL_(Rnorm|Xnorm)[1I]|PTRANS_residual|MPIFFT_maxErr|MPIRandomAccess.*_Errors)=' hpccoutf.txt
}

run_hpcc() {
    write_hpcc_input $((scale > 1 ? 1500 : 200)) && under openmpi 2 "$@" hpcc && read_hpcc_output
}

run_lammps() {
    under openmpi 2 "$@" lmp -log none -var steps $((200 * scale)) -in "$inputs/liquid.lammps" |
        sed -n '/^ *Step/,/^Loop/{/^Loop/!p}'
}

run_gromacs() {
    if [ ! -e water.tpr ]; then
        printf '#include "%s"\n' oplsaa.ff/{forcefield,spc}.itp >water.top
        printf '[ system ]\nwater\n[ molecules ]\n' >>water.top
        { gmx solvate -cs spc216.gro -box 2.5 2.5 2.5 -o water.gro -p water.top &&
            gmx grompp -f "$inputs/water.mdp" -c water.gro -p water.top -o water.tpr; } >prepare.log 2>&1 || return
    fi
    under openmpi 2 "$@" gmx_mpi -quiet -nobackup mdrun -deffnm water -c last.gro -nsteps $((100 * scale)) -reprod -notunepme \
        -dlb no 2> >(grep '^tutti' >&2) && cat last.gro
}

run_mpi4py() {
    under openmpi 2 "$@" /usr/bin/python3 "$inputs/kmeans.py" $((300 * scale))
}

run_fortran() {
    [ -e heat ] || mpif90.openmpi -O2 "$inputs/heat.f90" -o heat || return
    under openmpi 2 "$@" ./heat $((20000 * scale))
}

# solve "PETSC-OPTION..." [WORD...]. The square is so small that the solver is bound by its collectives.
solve() {
    # shellcheck disable=SC2086 # the options are several words
    under openmpi 2 PYTHONPATH="$petsc" "${@:2}" /usr/bin/python3 "$inputs/solver.py" 16 $((20 * scale ** 3)) -pc_type jacobi $1
}

run_pipecg() {
    solve "-ksp_type pipecg" "$@"
}

run_pgmres() {
    solve "-ksp_type pgmres" "$@"
}

run_petsc_neighbor() {
    solve "-ksp_type pipecg -sf_type neighbor" "$@"
}

run_fft() {
    under openmpi 2 "$@" /usr/bin/python3 "$inputs/spectra.py" 32 $((20 * scale ** 2))
}

# It prints times, so its result is the list of what it measured.
run_imb() {
    local benchmarks=(Allreduce Reduce Reduce_scatter Allgather Allgatherv Gather Gatherv Scatter Scatterv
        Alltoall Alltoallv Bcast Barrier)
    under intel 2 "$@" "$conda/intel/bin/IMB-MPI1" -iter $((100 * scale)) -msglog 0:$((scale > 1 ? 22 : 16)) \
        "${benchmarks[@]}" | awk '/^# Benchmarking/ {print} /^ +[0-9]/ {print $1}'
}

# share_served REPORT: the percentage of rank 0's collectives.
share_served() {
    awk '$3 == "served" {served += $4; all += $4 + $6} END {printf "%d\n", all ? 100 * served / all : 0}' "$1"
}
