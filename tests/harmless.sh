#!/bin/bash
# What works on the host MPI alone works under the interposer, and that never idles in silence.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

reported=(TUTTI_REPORT=1 tutti-run)
served_ten='^tutti: allreduce served 10 passed-on 0 '

compile() {
    compile_for "$1" "$tests/mpi/demands.c" -o "$scratch/demands-$1" &&
        compile_for "$1" -shared -fPIC "$tests/mpi/tool.c" -o "$scratch/libtool-$1.so" &&
        compile_for "$1" "$tests/mpi/demands.c" "$scratch/libtool-$1.so" -o "$scratch/linked-$1" &&
        compile_for "$1" "$tests"/mpi/{demands,tool}.c -o "$scratch/built-in-$1"
}

# profiled MPI [NAME=VALUE...] PROGRAM...: on 2 ranks, the tool sees all and Tutti serves all.
profiled() {
    lines 3 "^the tool saw 1 start and 10 reductions$|$served_ten" under "$1" 2 TUTTI_REPORT=1 "${@:2}" count_ranks
}

# fails PATTERN COMMAND...: with any status but 0, as each host ends a job in its own way.
fails() {
    ! "${@:2}" >"$scratch/output" 2>&1 && cat "$scratch/output" && grep -Eq -- "$1" "$scratch/output"
}

# The rank without Tutti makes its own allreduce meanwhile, which nothing of Tutti's may match.
half_launched() {
    fails 'rank 0 waits in MPI_Init .* through tutti-run' \
        under "$1" 1 TUTTI_TIMEOUT=1 tutti-run "$scratch/demands-$1" count_ranks : -n 1 "$scratch/demands-$1" count_ranks &&
        ! grep 'it counts' "$scratch/output"
}

for mpi in openmpi mpich openmpi5; do
    interposer=$build/.libs/libtutti-mpi-${mpi%5}.so
    if ! has_mpi $mpi || [ ! -e "$interposer" ]; then
        skip "$mpi" "not installed"
        continue
    fi
    demands=$scratch/demands-$mpi
    always "$mpi: programs compile" compile $mpi
    check "$mpi: a first call waits for no more than the host's, and nor do later ones" \
        lines 1 '^tutti: bcast served 73 passed-on 0 ' under $mpi 3 "${reported[@]}" "$demands" root_does_not_wait
    check "$mpi: the same by TCP" under $mpi 2 TUTTI_TRANSPORTS=tcp tutti-run "$demands" root_does_not_wait
    check "$mpi: a rank that is late for a first call is named" lines 1 'rank 1 .* has not entered the call' \
        under $mpi 3 TUTTI_LATE_AFTER=0.5 tutti-run "$demands" late_for_first_call
    check "$mpi: a small stack, short blocks, a forked child and MPI-IO" \
        under $mpi 3 tutti-run "$demands" small_stack short_blocks call_in_child shared_file
    [ -n "$SANITIZERS" ] || check "$mpi: a limit on addresses" lines 1 '^tutti: allreduce served 80 passed-on 0 ' \
        under $mpi 3 "${reported[@]}" "$demands" few_addresses
    [ -n "$SANITIZERS" ] || [ $mpi = mpich ] ||
        check "$mpi: more communicators than it has room for" lines 1 'leaving a communicator .* ulimit -v' \
            under $mpi 3 prlimit --as=$((1 << 36)) tutti-run "$demands" too_few_addresses
    check "$mpi: the report counts what the host gets" \
        lines 3 ' (iallreduce served 0 passed-on 2|neighbor_allgather served 0 passed-on 1|allreduce_init served 0 passed-on 3) ' \
        under $mpi 2 TUTTI_LEAVE_TO_HOST=allreduce,neighbor_allgather "${reported[@]}" "$demands" calls_for_the_host
    check "$mpi: a linked tool" profiled $mpi tutti-run "$scratch/linked-$mpi"
    check "$mpi: a tool in the program" profiled $mpi tutti-run "$scratch/built-in-$mpi"
    check "$mpi: a tool preloaded before Tutti" profiled $mpi LD_PRELOAD="$scratch/libtool-$mpi.so" tutti-run "$demands"
    check "$mpi: a tool preloaded after Tutti" profiled $mpi LD_PRELOAD="$interposer:$scratch/libtool-$mpi.so" "$demands"
    check "$mpi: Tutti on one rank only" half_launched $mpi
    check "$mpi: TUTTI_REQUIRED forbids falling back" fails 'TUTTI_REQUIRED is set.*TUTTI_RADIX' \
        under $mpi 2 TUTTI_REQUIRED=1 TUTTI_RADIX=none tutti-run "$demands" count_ranks
done

# The report of the world's job, and the two of the jobs that have one rank.
serves_sessions() {
    compile_for "$1" "$tests/mpi/sessions.c" -o "$scratch/sessions-$1" &&
        lines 4 '^tutti: (allreduce served [14]|iallreduce served 1) passed-on 0 ' \
            under "$1" 2 TUTTI_REQUIRED=1 "${reported[@]}" "$scratch/sessions-$1"
}
for mpi in mpich openmpi5 mpich5 abi; do
    if has_mpi $mpi && [ -e "$build/.libs/libtutti-mpi-$(abi_of $mpi).so" ]; then
        always "$mpi: a program that uses only Sessions is served" serves_sessions $mpi
    fi
done
if [ -e "$scratch/sessions-mpich5" ]; then
    sessions=$scratch/sessions-mpich5
    check "Sessions fall back as a whole" says 0 '^tutti: leaving all .*TUTTI_RADIX' \
        under mpich5 1 TUTTI_RADIX=none tutti-run "$sessions" : -n 1 tutti-run "$sessions"
    check "TUTTI_REQUIRED makes that an error" fails 'TUTTI_REQUIRED is set.*TUTTI_RADIX' \
        under mpich5 2 TUTTI_REQUIRED=1 TUTTI_RADIX=none tutti-run "$sessions"
    check "Sessions with Tutti on one rank only" fails 'rank 0 waits in MPI_Comm_create_from_group' \
        under mpich5 1 TUTTI_TIMEOUT=1 tutti-run "$sessions" : -n 1 "$sessions"
fi

if [ -e "$scratch/demands-openmpi" ]; then
    host=$(ldd "$scratch/demands-openmpi" | awk '/libmpi.so/ {print $3}')
    check "one line says so if the host comes first" lines 1 "^tutti: leaving all .* behind the interposer's back" \
        under openmpi 2 LD_PRELOAD="$host" tutti-run "$scratch/demands-openmpi" count_ranks
fi

# The library's own dependencies stay shared.
link_statically() {
    local archive needed
    archive=$(cc -print-file-name=libmpich.a)
    read -ra needed <<<"$(objdump -p "${archive%.a}.so" | awk '$1 == "NEEDED" && $2 !~ /^ld-/ {printf "-l:%s ", $2}')"
    read -ra headers <<<"$(pkg-config --cflags mpich)"
    cc -D_GNU_SOURCE "${headers[@]}" "$tests/mpi/demands.c" "$archive" "${needed[@]}" -s -o "$scratch/static"
}
if [ -e "$scratch/demands-mpich" ] && [ -e "$(cc -print-file-name=libmpich.a)" ]; then
    always "a program links MPICH statically" link_statically
    check "one line says that a static MPI is not served" lines 1 '^tutti: leaving all .* linked statically' \
        under mpich 2 tutti-run "$scratch/static" count_ranks
    check "TUTTI_REQUIRED makes that an error" says 125 'TUTTI_REQUIRED is set.* linked statically' \
        env TUTTI_REQUIRED=1 tutti-run "$scratch/static" count_ranks
fi

# recovers CASE SURVIVORS. After a death, Open MPI's own MPI_Finalize may hang, so the job is ended.
recovers() {
    timeout -k 5 60 "$conda/openmpi5/bin/mpiexec" --oversubscribe --with-ft ulfm -n 3 \
        tutti-run "$scratch/recovery" "$1" >"$scratch/output" 2>&1 &
    until [ "$(grep -c 'has recovered' "$scratch/output")" = "$2" ] || ! kill -0 $! 2>/dev/null; do
        sleep 0.1
    done
    kill $! 2>/dev/null
    wait $!
    cat "$scratch/output"
    [ "$(grep -c 'has recovered' "$scratch/output")" = "$2" ]
}
if [ -e "$scratch/demands-openmpi5" ]; then
    always "a program with ULFM compiles" compile_for openmpi5 "$tests/mpi/recovery.c" -o "$scratch/recovery"
    check "ULFM: a revocation ends Tutti's calls" recovers revocation 3
    check "ULFM: a death has its class and Tutti's text" recovers death 2
fi
finish
