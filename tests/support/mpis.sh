# The MPIs that the tests know: Debian's two, and those that scripts/test gets from conda-forge.
# shellcheck shell=bash disable=SC2154 # tap.sh sets $scratch and $tests

conda=${CONDA_MPIS:-${XDG_CACHE_HOME:-$HOME/.cache}/tutti-mpis}

# The hosts leak, and are not built with the sanitizers.
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0

has_mpi() {
    case $1 in
    openmpi | mpich) command -v "mpicc.$1" >/dev/null ;;
    abi) has_mpi mpich5 ;;
    # MVAPICH replaces the allocator, and AddressSanitizer then cannot start.
    mvapich) [ -z "${SANITIZERS:-}" ] && [ -e "$conda/$1/bin/mpiexec" ] ;;
    *) [ -e "$conda/$1/bin/mpiexec" ] ;;
    esac
}

# abi_of MPI: prints the name of its interposer. The MPI "abi" is MPICH 5 with the standard ABI.
abi_of() {
    case $1 in
    openmpi*) echo openmpi ;;
    abi) echo abi ;;
    *) echo mpich ;;
    esac
}

# compile_for MPI ARGUMENT...
compile_for() {
    local flags=(-O0 -pthread -D_GNU_SOURCE "${@:2}") home=$conda/${1/#abi/mpich5}
    case $1 in
    openmpi | mpich) "mpicc.$1" "${flags[@]}" ;;
    abi) cc -I"$home/include" -DMPI_ABI "${flags[@]}" -L"$home/lib" -Wl,-rpath,"$home/lib" -lmpi_abi ;;
    *) cc -I"$home/include" "${flags[@]}" -L"$home/lib" -Wl,-rpath,"$home/lib" -lmpi ;;
    esac
}

# compile_differential MPI FILE
compile_differential() {
    compile_for "$1" -I"$tests/../src" "$tests"/mpi/{differential,random_*}.c \
        "$tests"/../{bench/cuda.c,src/gpu/cuda/driver.c} -o "$2"
}

# under MPI RANKS [NAME=VALUE...] PROGRAM...
under() {
    local launcher
    case $1 in
    openmpi) launcher=(mpirun.openmpi --oversubscribe) ;;
    mpich) launcher=(mpiexec.mpich) ;;
    openmpi5) launcher=("$conda/$1/bin/mpiexec" --oversubscribe) ;;
    mpich5 | abi | mvapich) launcher=("$conda/${1/#abi/mpich5}/bin/mpiexec") ;;
    intel) launcher=(env I_MPI_FABRICS=shm PATH="$conda/$1/bin:$PATH" mpiexec) ;;
    esac
    timeout -k 5 "${PATIENCE:-300}" "${launcher[@]}" -n "$2" env "${@:3}"
}
