/* Merges the ranks' samples at the end of the job, and prints what they show. */
#include <stdlib.h>

#include "api/report/samples.h"
#include "base/clock.h"

static const char *const class_names[CLASSES] = {"0-64",     "65-1K",   "1K-16K",
                                                 "16K-256K", "256K-4M", "4M-"};

static tutti_status allreduce(struct tt_job *job, void *data, size_t count, tutti_type type,
                              tutti_op op)
{
    return tt_collective_run_uncounted(
        &(struct tt_arguments){TT_ALLREDUCE, data, data, count, type, .op = op}, job->last_meeting);
}

/* All ranks leave a collective at about one moment, unless the scheduler delays one of them. That
 * rank then holds up the next collective. So of several in a row, this takes the moment after which
 * the slowest rank's next one was quickest. */
static tutti_status find_common_moment(struct tt_job *job, int64_t *reading)
{
    enum {
        TRIES = 16
    };
    int64_t left[TRIES + 1];
    int64_t spans[TRIES];
    for (int i = 0; i <= TRIES; i++) {
        TT_TRY(allreduce(job, &(int32_t){0}, 1, TUTTI_I32, TUTTI_MIN));
        left[i] = tt_now();
    }
    for (int i = 0; i < TRIES; i++)
        spans[i] = left[i + 1] - left[i];
    TT_TRY(allreduce(job, spans, TRIES, TUTTI_I64, TUTTI_MAX));
    int best = 0;
    for (int i = 1; i < TRIES; i++)
        best = spans[i] < spans[best] ? i : best;
    *reading = left[best];
    return TUTTI_OK;
}

/* A node's ranks share a clock, so they take the earliest of their readings. */
static tutti_status read_clocks(struct tt_job *job, int64_t *reading)
{
    const struct tt_boot *boot = job->boot;
    if (job->directory.neighbours == boot->size)
        return TUTTI_OK;
    int64_t *readings = calloc((size_t)boot->size, sizeof *readings);
    tutti_status status =
        tt_comm_agree(job->last_meeting, readings ? TUTTI_OK : TT_NO_MEMORY("the report"), NULL);
    if (status == TUTTI_OK)
        status = find_common_moment(job, reading);
    if (status == TUTTI_OK)
        status = tt_collective_run_uncounted(
            &(struct tt_arguments){TT_ALLGATHER, reading, readings, 1, .type = TUTTI_I64},
            job->last_meeting);
    for (int rank = 0; readings && status == TUTTI_OK && rank < boot->size; rank++)
        if (tt_is_neighbour(&job->directory, rank) && readings[rank] < *reading)
            *reading = readings[rank];
    free(readings);
    return status;
}

void tt_profile_open(struct tt_job *job)
{
    struct tt_profile *profile = calloc(1, sizeof *profile);
    int32_t has_room = profile != NULL;
    if (allreduce(job, &has_room, 1, TUTTI_I32, TUTTI_MIN) != TUTTI_OK || !has_room || !profile ||
        read_clocks(job, &profile->opened) != TUTTI_OK) {
        free(profile);
        return;
    }
    job->statistics.profile = profile;
    job->world->is_timed = true;
}

/* Clocks run at slightly different rates, so each is stretched to the same span. */
static int64_t on_common_clock(const struct tt_profile *profile, int64_t time)
{
    if (profile->opened == 0)
        return time;
    return (int64_t)((double)(time - profile->opened) * profile->span /
                     (double)(profile->closed - profile->opened));
}

static void combine_entries(void *out, const void *a, const void *b, size_t count, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count; i++) {
        const struct entry *one = (const struct entry *)a + i;
        const struct entry *other = (const struct entry *)b + i;
        struct entry *result = (struct entry *)out + i;
        if (one->hash != other->hash) {
            *result = one->hash < other->hash ? *one : *other;
            continue;
        }
        *result = one->latest >= other->latest ? *one : *other;
        result->source = one->source > other->source ? one->source : other->source;
    }
}

/* A rank that has left a call before another enters it cannot have waited for that one. It may
 * still have waited for the root. */
static void judge(const struct tt_profile *profile, const struct sample *sample,
                  const struct entry *entry, int rank, struct sums *sums)
{
    int64_t began = on_common_clock(profile, sample->timing.wait_began);
    int64_t ended = on_common_clock(profile, sample->timing.ended);
    int64_t awaited = entry->latest <= ended ? entry->latest : entry->source;
    int64_t waited = awaited > began && awaited <= ended ? awaited - began : 0;
    sums->samples++;
    sums->work += (double)(sample->timing.inside - waited);
    sums->lasts += entry->rank == rank;
}

static tutti_status merge_table(struct tt_job *job, enum tt_collective collective, int size_class,
                                tutti_op op)
{
    struct tt_profile *profile = job->statistics.profile;
    const struct sample *table = profile->tables[collective][size_class];
    int rank = job->boot->rank;
    for (int place = 0; place < PLACES; place++) {
        const struct sample *sample = table && table[place].hash != NO_CALL ? &table[place] : NULL;
        int64_t entered = sample ? on_common_clock(profile, sample->timing.entered) : 0;
        profile->entries[place] =
            (struct entry){sample ? sample->hash : NO_CALL, entered,
                           sample && sample->is_source ? entered : INT64_MIN, rank};
    }
    TT_TRY(allreduce(job, profile->entries, PLACES, tutti_opaque_type(sizeof(struct entry)), op));
    for (int place = 0; table && place < PLACES; place++)
        if (table[place].hash != NO_CALL && table[place].hash == profile->entries[place].hash)
            judge(profile, &table[place], &profile->entries[place], rank,
                  &profile->sums[collective][table[place].size_class]);
    return TUTTI_OK;
}

static tutti_status merge(struct tt_job *job, tutti_op op)
{
    struct tt_profile *profile = job->statistics.profile;
    TT_TRY(read_clocks(job, &profile->closed));
    profile->span = (double)(profile->closed - profile->opened);
    TT_TRY(allreduce(job, &profile->span, 1, TUTTI_F64, TUTTI_MAX));
    uint8_t is_used[TT_COLLECTIVES][CLASSES];
    for (int collective = 0; collective < TT_COLLECTIVES; collective++)
        for (int size_class = 0; size_class < CLASSES; size_class++)
            is_used[collective][size_class] = profile->tables[collective][size_class] != NULL;
    TT_TRY(allreduce(job, is_used, sizeof is_used, TUTTI_U8, TUTTI_MAX));
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++) {
        for (int size_class = 0; size_class < CLASSES; size_class++)
            if (is_used[collective][size_class])
                TT_TRY(merge_table(job, collective, size_class, op));
        for (int size_class = 0; size_class < CLASSES; size_class++)
            profile->votes[collective][size_class] =
                (struct vote){profile->sums[collective][size_class].lasts, job->boot->rank, 0};
    }
    TT_TRY(allreduce(job, profile->votes, (size_t)TT_COLLECTIVES * CLASSES, TUTTI_F64_INT,
                     TUTTI_MAXLOC));
    return allreduce(job, profile->sums, sizeof profile->sums / (sizeof(double)), TUTTI_F64,
                     TUTTI_SUM);
}

void tt_profile_merge(struct tt_job *job)
{
    if (!job->statistics.profile || !job->has_met)
        return;
    tutti_op op = 0;
    tutti_status created = tutti_op_create(combine_entries, NULL, true, &op);
    job->statistics.profile->is_merged =
        tt_comm_agree(job->last_meeting, created, NULL) == TUTTI_OK && merge(job, op) == TUTTI_OK;
    if (created == TUTTI_OK)
        tutti_op_free(op);
}

static void print_row(enum tt_collective collective, int size_class, const struct sums *sums,
                      const struct vote *vote)
{
    char sampled[96] = "";
    double per_rank = 1 / (sums->ranks * TT_SECOND);
    if (sums->samples > 0) {
        double waiting = sums->nanoseconds - sums->calls * sums->work / sums->samples;
        tt_append(sampled, sizeof sampled, " waiting %.6f", waiting > 0 ? waiting * per_rank : 0);
    }
    if (sums->lasts > 0)
        tt_append(sampled, sizeof sampled, " last-rank %d last-in %.0f%%", vote->rank,
                  100 * vote->lasts / sums->lasts);
    tt_say("time %s bytes %s ranks %.0f calls %.0f seconds %.6f%s", tt_collective_names[collective],
           class_names[size_class], sums->ranks, sums->calls / sums->ranks,
           sums->nanoseconds * per_rank, sampled);
}

void tt_profile_print(const struct tt_profile *profile)
{
    if (!profile || !profile->is_merged)
        return;
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++)
        for (int size_class = 0; size_class < CLASSES; size_class++)
            if (profile->sums[collective][size_class].calls > 0)
                print_row(collective, size_class, &profile->sums[collective][size_class],
                          &profile->votes[collective][size_class]);
}

void tt_profile_close(struct tt_profile *profile)
{
    for (int collective = 0; profile && collective < TT_COLLECTIVES; collective++)
        for (int size_class = 0; size_class < CLASSES; size_class++)
            free(profile->tables[collective][size_class]);
    free(profile);
}
