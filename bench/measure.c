#include "measure.h"

#include <math.h>

#include "base/clock.h"
#include "samples.h"

#define SECONDS_PER_SIZE 0.1
enum {
    FEWEST_CALLS = 5,
    MOST_CALLS = 10000,
};

struct trial {
    struct workload *work;
    const struct options *options;
    tutti_comm *comm;
    struct measurement *result;
};

static bool succeeded(tutti_status status)
{
    if (status != TUTTI_OK)
        fprintf(stderr, "tutti-bench: %s\n", tutti_last_error());
    return status == TUTTI_OK;
}

bool all_ranks_agree(bool mine, tutti_comm *comm)
{
    uint8_t all = mine;
    return succeeded(tutti_allreduce(&all, &all, 1, TUTTI_U8, TUTTI_LAND, comm)) && all;
}

/* As in a real program, the input has just been written, and the root changes. */
static bool time_one_call(const struct trial *trial, double *seconds)
{
    struct workload *work = trial->work;
    work->phase++;
    work->root = trial->options->root >= 0 ? trial->options->root : (work->root + 1) % work->size;
    workload_prepare(work);
    if (!succeeded(tutti_barrier(trial->comm)))
        return false;
    int64_t start = tt_now();
    tutti_status status = workload_call(work, trial->comm);
    *seconds = (double)(tt_now() - start) / TT_SECOND;
    if (!succeeded(status))
        return false;
    snprintf(trial->result->algorithm, sizeof trial->result->algorithm, "%s",
             tutti_last_algorithm(trial->comm));
    /* Checking must not take the cores or the memory from ranks that are still in the call. */
    if (!succeeded(tutti_barrier(trial->comm)))
        return false;
    trial->result->wrong += !workload_is_right(work);
    return true;
}

static bool warm_up_and_plan(const struct trial *trial)
{
    double unused = 0;
    double per_call = SECONDS_PER_SIZE;
    for (int i = 0; i < trial->options->warmup; i++) {
        int64_t start = tt_now();
        if (!time_one_call(trial, &unused))
            return false;
        per_call = fmin(per_call, (double)(tt_now() - start) / TT_SECOND);
    }
    int32_t calls = trial->options->iterations;
    if (calls == 0)
        calls = (int32_t)fmax(FEWEST_CALLS, fmin(SECONDS_PER_SIZE / per_call, MOST_CALLS));
    return succeeded(
        tutti_allreduce(&calls, &trial->result->calls, 1, TUTTI_I32, TUTTI_MIN, trial->comm));
}

static bool take_samples(const struct trial *trial, double *samples)
{
    struct measurement *result = trial->result;
    size_t calls = (size_t)result->calls;
    for (size_t i = 0; i < calls; i++)
        if (!time_one_call(trial, &samples[i]))
            return false;
    if (!succeeded(tutti_allreduce(samples, samples, calls, TUTTI_F64, TUTTI_MAX, trial->comm)))
        return false;
    result->median = samples_percentile(samples, calls, 50);
    result->p99 = samples_percentile(samples, calls, 99);
    /* A rank's own count stands, should the allreduce that sums them be the broken one. */
    int32_t wrong = result->wrong;
    bool summed = succeeded(tutti_allreduce(&wrong, &wrong, 1, TUTTI_I32, TUTTI_SUM, trial->comm));
    result->wrong = tt_max_int(result->wrong, wrong);
    return summed;
}

bool measure(struct workload *work, const struct options *options, tutti_comm *comm,
             struct measurement *result)
{
    *result = (struct measurement){0};
    struct trial trial = {work, options, comm, result};
    if (!warm_up_and_plan(&trial))
        return false;
    double *samples = calloc((size_t)result->calls, sizeof *samples);
    if (!samples)
        fprintf(stderr, "tutti-bench: out of memory for %d samples\n", result->calls);
    bool done = all_ranks_agree(samples != NULL, comm) && samples && take_samples(&trial, samples);
    free(samples);
    return done;
}
