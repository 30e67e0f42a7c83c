/* In tutti_finalize all ranks meet once more, and compare the calls that they have made. */
#include <stdlib.h>

#include "api/collectives.h"
#include "progress/wait.h"

struct vote {
    int64_t value;
    int rank;
    int padding;
};

enum {
    HIGHEST_PAST,
    LOWEST_PAST,
    HAS_FAILED,
    VOTES
};

/* No later call can show that ranks disagreed on the world's last ones, so this does. */
static tutti_status compare_pasts(struct tt_job *job)
{
    struct tt_context *world = &job->world->context;
    tt_engine_lock(&job->engine);
    struct vote votes[VOTES] = {{world->history.past, world->rank, 0},
                                {-(int64_t)world->history.past, world->rank, 0},
                                {world->failure.status != TUTTI_OK, world->rank, 0}};
    tt_engine_unlock(&job->engine);
    TT_TRY(tt_collective_run_uncounted(&(struct tt_arguments){TT_ALLREDUCE, votes, votes, VOTES,
                                                              TUTTI_I64_INT, .op = TUTTI_MAXLOC},
                                       job->last_meeting));
    job->has_met = true;
    if (votes[HAS_FAILED].value || votes[HIGHEST_PAST].value == -votes[LOWEST_PAST].value)
        return TUTTI_OK;
    char one[TT_RANK_TEXT];
    char other[TT_RANK_TEXT];
    char calls[TT_ERROR_MAX] = "";
    tt_append_history(world, calls, sizeof calls);
    return TT_FAIL(TUTTI_ERR_MISMATCH,
                   "%s and %s disagreed on a call on world in which neither waited for the other; "
                   "rank %d's latest calls: %s",
                   tt_rank_text(world, votes[HIGHEST_PAST].rank, one),
                   tt_rank_text(world, votes[LOWEST_PAST].rank, other), world->rank, calls);
}

tutti_status tt_job_meet_for_last_time(struct tt_job *job)
{
    tutti_status status = compare_pasts(job);
    if (status != TUTTI_ERR_LOST)
        return status;
    /* The survivors still wait for each other, or a slow one would lose the quick ones too. */
    struct tt_failure loss;
    tt_failure_keep(&loss, status);
    struct tt_verdict verdict = {.is_gone = calloc((size_t)job->boot->size, sizeof(bool))};
    if (verdict.is_gone)
        status = tt_agree_on_survivors(&job->last_meeting->queue, &verdict);
    free(verdict.is_gone);
    return status == TUTTI_OK && job->has_shrunk ? TUTTI_OK : tt_failure_raise(&loss);
}
