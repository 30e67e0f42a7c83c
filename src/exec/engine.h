/* What all the communicators of a rank share: its place in the job, its node's memory, and the
 * transports. */
#ifndef TT_EXEC_ENGINE_H
#define TT_EXEC_ENGINE_H

#include <pthread.h>

#include "net/net.h"
#include "plan/model.h"
#include "shm/channel.h"

/* What a rank is near. Both are 0 if they are not known. */
struct tt_domain {
    uint16_t socket;
    uint16_t nic;
};

struct tt_engine {
    /* These are fixed once the job has started. */
    int rank;
    const struct tt_directory *directory;
    const struct tt_settings *settings;
    struct tt_model model;
    struct tt_node_traits node;
    bool uses_shm;
    struct tt_arena *arena;  /* NULL if no other rank shares memory with this one */
    struct tt_field domains; /* each rank's struct tt_domain; of round 0 until they are known */

    _Atomic uint32_t serials; /* for naming what this rank makes */
    /* This is a closed context's. Freeing so large a block makes malloc sort out all its small
     * ones, which costs a program with short-lived communicators more than the rest of closing one.
     */
    struct tt_reduction_scratch *_Atomic spare_scratch;
    struct tt_heap heap;
    struct tt_node_memory memory;

    /* The lock guards the transports, and the bookkeeping of this layer and of those above it. No
     * thread holds it while it plans, copies, reduces or works in shared memory: see
     * tt_begin_computing. */
    pthread_mutex_t lock;
    struct tt_net *net;
    struct tt_link spare_pipelines;
};

static inline void tt_engine_lock(struct tt_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
}

static inline void tt_engine_unlock(struct tt_engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

#endif
