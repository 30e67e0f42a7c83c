/* Scenarios that run on every rank of a real job. The first failed expectation ends the job. */
#ifndef TESTS_JOB_H
#define TESTS_JOB_H

#include <string.h>

#include "../support/expect.h"
#include "../support/reference.h"

#define EXPECT_OK(call) EXPECT((call) == TUTTI_OK, "%s", tutti_last_error())

#define EXPECT_MESSAGE(words)                                                                      \
    EXPECT(strstr(tutti_last_error(), words), "no \"%s\" in: %s", words, tutti_last_error())

#define EXPECT_ERROR(call, status, words)                                                          \
    do {                                                                                           \
        EXPECT((call) == (status), "the message is: %s", tutti_last_error());                      \
        EXPECT_MESSAGE(words);                                                                     \
    } while (0)

#define EXPECT_REFUSED(call, words) EXPECT_ERROR(call, TUTTI_ERR_ARGUMENT, words)

/* A scenario sets these if it expects tutti_finalize to fail. */
extern tutti_status finalize_must_return;
extern const char *finalize_must_say;

extern tutti_comm *the_world;

typedef void scenario_fn(tutti_comm *world);

/* results.c */
scenario_fn every_reduction, every_collective, reproducible, widest_elements, every_size,
    long_blocks, repeated_calls, back_and_forth, same_bits, barrier_waits, past_two_gibi;
/* errors.c */
scenario_fn bad_arguments, lone_bad_argument, short_count, familiar_short_count, late_rank,
    missing_rank, missing_message, uneven_counts_differ, forgotten_request, lone_barrier;
/* requests.c */
scenario_fn communicators, thousands_of_communicators, messages, progress_in_background;
/* windows.c */
scenario_fn windows, absent_owner;
/* remapping.c */
scenario_fn remapped_buffers;
/* memory.c */
scenario_fn memory_from_tutti;
/* cores.c */
scenario_fn cores_are_as_meant;
/* gpu.c */
scenario_fn gpu_memory_anew, driver_comes_late, device_is_reset, freed_memory_returns,
    calls_follow_streams, stream_stands_still, gpu_misuse, driver_fails;
/* random.c */
scenario_fn random_program, random_threads;
/* trouble.c */
scenario_fn two_roots, two_roots_at_the_end, mismatch_while_computing, freed_too_early,
    abort_from_thread, stragglers, outlive, carry_on;
/* Stops this process, as a debugger would. */
void freeze(int milliseconds);
/* strangers.c */
scenario_fn strangers, other_version;
/* sleeping.c */
scenario_fn sleeps_through_answers;
/* scale.c */
scenario_fn starts_in_three_rounds, idle_ranks_never_wake, shrinks_with_few_peers,
    many_die_while_shrinking, communicators_share_bulk_memory;
/* sockets.c */
scenario_fn unpaced_within_a_host;
/* process.c */
scenario_fn forked_child, closed_duplicates, other_rounding, small_stack, held_up_while_waiting;
/* embedding.c */
scenario_fn named_communicators, declared_dead, ops_stay_on_their_threads, op_holds_no_lock,
    buffers_come_back, flood;
/* datatypes.c */
scenario_fn datatypes;
/* neighbors.c */
scenario_fn neighbors, halo_waits_for_neighbors_only, bad_neighbors;
/* report.c */
scenario_fn late_ranks;
/* broadcasts.c */
scenario_fn small_broadcasts, broadcast_of_other_size, broadcasts_alone;
/* rendezvous.c */
scenario_fn sizes_differ_across_the_limit, sender_comes_after_failure, parts_of_buffers;
/* waiting.c */
scenario_fn timed_waits, own_timeout, callbacks, interrupts;
/* wildcards.c */
scenario_fn wildcards;
/* scaling.c */
scenario_fn scaled_sums;
/* several_jobs.c */
scenario_fn jobs_move_each_other, dropped_jobs, group_that_fetches, settings_in_options,
    jobs_at_an_address;
/* Starts another job of the same ranks. It sets the options' size and group. */
tutti_comm *start_job_over(tutti_comm *world, tutti_options options);
/* pitfalls.c */
scenario_fn pitfalls;

#endif
