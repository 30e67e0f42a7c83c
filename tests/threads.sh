#!/bin/bash
# Several threads in one rank. scripts/test runs this under ThreadSanitizer too.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

# ThreadSanitizer cannot cope with the address randomisation of recent kernels.
job=(STEPS=300 setarch --addr-no-randomize job)
for transport in shm tcp; do
    only=TUTTI_TRANSPORTS=$transport
    check "threads on their own communicators, on $transport" launch 3 "$only" "${job[@]}" random_threads ops_stay_on_their_threads
    check "an op holds up no other communicator, on $transport" launch 2 "$only" "${job[@]}" op_holds_no_lock
    check "callbacks and several jobs, on $transport" launch 2 "$only" "${job[@]}" callbacks jobs_move_each_other dropped_jobs
    check "the progress thread, on $transport" launch 2 "$only" TUTTI_PROGRESS_THREAD=1 \
        "${job[@]}" progress_in_background messages random_program random_threads ops_stay_on_their_threads
done
check "both, across nodes" placed "a b a b" TUTTI_PROGRESS_THREAD=1 "${job[@]}" random_threads
finish
