/* usage: job SCENARIO... */
#include <pmix.h>

#include "../support/twins.h"
#include "job.h"

#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    scenario_fn *run;
} scenarios[] = {
    SCENARIO(every_reduction),
    SCENARIO(every_collective),
    SCENARIO(reproducible),
    SCENARIO(widest_elements),
    SCENARIO(every_size),
    SCENARIO(long_blocks),
    SCENARIO(repeated_calls),
    SCENARIO(back_and_forth),
    SCENARIO(same_bits),
    SCENARIO(barrier_waits),
    SCENARIO(past_two_gibi),
    SCENARIO(bad_arguments),
    SCENARIO(lone_bad_argument),
    SCENARIO(short_count),
    SCENARIO(familiar_short_count),
    SCENARIO(late_rank),
    SCENARIO(sleeps_through_answers),
    SCENARIO(missing_rank),
    SCENARIO(missing_message),
    SCENARIO(uneven_counts_differ),
    SCENARIO(forgotten_request),
    SCENARIO(communicators),
    SCENARIO(thousands_of_communicators),
    SCENARIO(messages),
    SCENARIO(progress_in_background),
    SCENARIO(random_program),
    SCENARIO(random_threads),
    SCENARIO(pitfalls),
    SCENARIO(broadcasts_alone),
    SCENARIO(parts_of_buffers),
    SCENARIO(small_broadcasts),
    SCENARIO(broadcast_of_other_size),
    SCENARIO(sizes_differ_across_the_limit),
    SCENARIO(sender_comes_after_failure),
    SCENARIO(lone_barrier),
    SCENARIO(windows),
    SCENARIO(absent_owner),
    SCENARIO(remapped_buffers),
    SCENARIO(two_roots),
    SCENARIO(two_roots_at_the_end),
    SCENARIO(mismatch_while_computing),
    SCENARIO(freed_too_early),
    SCENARIO(abort_from_thread),
    SCENARIO(stragglers),
    SCENARIO(outlive),
    SCENARIO(carry_on),
    SCENARIO(strangers),
    SCENARIO(unpaced_within_a_host),
    SCENARIO(memory_from_tutti),
    SCENARIO(cores_are_as_meant),
    SCENARIO(other_version),
    SCENARIO(gpu_memory_anew),
    SCENARIO(driver_comes_late),
    SCENARIO(device_is_reset),
    SCENARIO(freed_memory_returns),
    SCENARIO(calls_follow_streams),
    SCENARIO(stream_stands_still),
    SCENARIO(gpu_misuse),
    SCENARIO(driver_fails),
    SCENARIO(forked_child),
    SCENARIO(closed_duplicates),
    SCENARIO(other_rounding),
    SCENARIO(small_stack),
    SCENARIO(held_up_while_waiting),
    SCENARIO(named_communicators),
    SCENARIO(declared_dead),
    SCENARIO(ops_stay_on_their_threads),
    SCENARIO(op_holds_no_lock),
    SCENARIO(buffers_come_back),
    SCENARIO(flood),
    SCENARIO(starts_in_three_rounds),
    SCENARIO(idle_ranks_never_wake),
    SCENARIO(shrinks_with_few_peers),
    SCENARIO(many_die_while_shrinking),
    SCENARIO(communicators_share_bulk_memory),
    SCENARIO(datatypes),
    SCENARIO(neighbors),
    SCENARIO(halo_waits_for_neighbors_only),
    SCENARIO(bad_neighbors),
    SCENARIO(late_ranks),
    SCENARIO(timed_waits),
    SCENARIO(own_timeout),
    SCENARIO(callbacks),
    SCENARIO(interrupts),
    SCENARIO(wildcards),
    SCENARIO(scaled_sums),
    SCENARIO(jobs_move_each_other),
    SCENARIO(dropped_jobs),
    SCENARIO(group_that_fetches),
    SCENARIO(settings_in_options),
    SCENARIO(jobs_at_an_address),
};

tutti_comm *the_world;
tutti_status finalize_must_return;
const char *finalize_must_say;

static scenario_fn *find(const char *name)
{
    size_t i = 0;
    while (i < LENGTH(scenarios) && strcmp(scenarios[i].name, name) != 0)
        i++;
    EXPECT(i < LENGTH(scenarios), "%s is no scenario", name);
    return scenarios[i].run;
}

int main(int argc, char **argv)
{
    EXPECT(argc > 1, "name a scenario");
    open_gpu_if_wanted(0);
    /* Each gets a job of its own, since some leave the world failed. For that, PMIx must stay
     * open in between, as it does under an MPI. */
    bool is_launched = getenv("PMIX_RANK") != NULL;
    bool holds_pmix = is_launched && argc > 2;
    if (holds_pmix)
        EXPECT(PMIx_Init(&(pmix_proc_t){0}, NULL, 0) == PMIX_SUCCESS, "no PMIx");
    for (int i = 1; i < argc; i++) {
        tutti_comm *world = NULL;
        EXPECT_OK(tutti_init(NULL, &world));
        the_world = world;
        find(argv[i])(world);
        EXPECT(tutti_finalize(world) == finalize_must_return, "%s", tutti_last_error());
        if (finalize_must_say)
            EXPECT_MESSAGE(finalize_must_say);
        finalize_must_return = TUTTI_OK;
        finalize_must_say = NULL;
    }
    if (holds_pmix)
        PMIx_Finalize(NULL, 0);
    if (is_launched)
        EXPECT_ERROR(tutti_init(NULL, &(tutti_comm *){NULL}), TUTTI_ERR_LAUNCHER,
                     "cannot join it again");
    return 0;
}
