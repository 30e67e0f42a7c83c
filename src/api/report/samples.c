/* Notes each call that a rank makes, for the profile. */
#include "api/report/samples.h"

#include <stdlib.h>

static int class_of(size_t bytes)
{
    int size_class = 0;
    for (size_t most = 64; bytes > most && size_class + 1 < CLASSES; most *= 16)
        size_class++;
    return size_class;
}

static uint64_t hash_of(uint64_t context, uint32_t call)
{
    uint64_t hash = (context * UINT64_C(0x9e3779b97f4a7c15) + call) * UINT64_C(0xc2b2ae3d27d4eb4f);
    hash = (hash ^ hash >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return (hash ^ hash >> 32) >> 1;
}

static struct sample *new_table(void)
{
    struct sample *table = malloc(PLACES * sizeof *table);
    for (int place = 0; table && place < PLACES; place++)
        table[place] = (struct sample){.hash = NO_CALL};
    return table;
}

void tt_profile_add(const tutti_comm *comm, const struct tt_signature *signature, size_t bytes,
                    const struct tt_timing *timing)
{
    struct tt_statistics *statistics = &comm->job->statistics;
    const struct tt_shape *shape = &tt_shapes[signature->collective];
    bool has_source = shape->pattern == TT_BCAST || shape->pattern == TT_SCATTER;
    struct sample sample = {hash_of(comm->context.id, signature->call), *timing, class_of(bytes),
                            has_source && signature->root == comm->context.rank};
    /* With private counts, the ranks of a call differ in its class, so all classes share a table.
     */
    struct sample **table = statistics->profile->tables[signature->collective] +
                            (shape->counts == TT_PRIVATE_COUNTS ? 0 : sample.size_class);
    pthread_mutex_lock(&statistics->lock);
    struct sums *sums = &statistics->profile->sums[signature->collective][sample.size_class];
    sums->ranks = 1;
    sums->calls++;
    sums->nanoseconds += (double)timing->inside;
    if (!*table)
        *table = new_table();
    if (*table && sample.hash < (*table)[sample.hash % PLACES].hash)
        (*table)[sample.hash % PLACES] = sample;
    pthread_mutex_unlock(&statistics->lock);
}
