#!/bin/bash
# libtutti-mpi.so under an MPI program.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

# The host MPI leaks, and is not built with the sanitizers.
preloaded=(LD_PRELOAD="$build/.libs/libtutti-mpi.so" TUTTI_REPORT=1
    ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0)
served="^tutti: (allreduce served 26 passed-on 1|(bcast served 2|barrier served 1) passed-on 0) "

for ranks in 2 5; do
    for transport in shm tcp; do
        check "$ranks ranks on $transport" lines 3 "$served" \
            launch "$ranks" "${preloaded[@]}" TUTTI_TRANSPORTS=$transport mpi-program
    done
done
check "all ranks fall back to the host if Tutti cannot start" \
    lines 1 '^tutti: leaving all calls to the host MPI: .*TUTTI_RADIX' \
    launch 3 "${preloaded[@]}" TUTTI_RADIX=none versus-mpi 4096
finish
