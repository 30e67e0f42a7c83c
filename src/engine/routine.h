/* The short way for small blocking calls that need a schedule.
 *
 * Programs repeat such calls, and working out where each step's blocks lie costs more than moving
 * them. So a communicator keeps its latest ones as routines: schedules in terms of bytes. A routine
 * sends what the schedule would, from the memory that its run would have. So it needs no request,
 * and can hand over to one at any step. */
#ifndef TT_ENGINE_ROUTINE_H
#define TT_ENGINE_ROUTINE_H

#include "algo/plan.h"
#include "node/small.h"

struct tt_context;
struct tt_request;

struct tt_spot {
    uint32_t buffer; /* TT_IN, TT_OUT, or else the run's memory */
    uint32_t offset;
};

/* A step, or a part of a copy. The fields are those of tt_step. */
struct tt_move {
    enum tt_step_kind kind;
    int step;
    int peer; /* of a transfer, a rank of the job */
    int width;
    uint32_t bytes;
    uint32_t stride;
    struct tt_spot to;
    struct tt_spot from;
    struct tt_spot own;
};

struct tt_routine {
    struct tt_signature signature; /* with no number and no past */
    bool is_in_place;
    bool is_learnt;
    bool is_usable;
    struct tt_plan plan;
    size_t memory_bytes;
    size_t transfers_at;
    struct tt_move *moves;
    int length;
    int capacity;
};

/* How far a call has come. */
struct tt_headway {
    struct tt_run *run; /* NULL if it has done nothing */
    int step;
    int transfers; /* those that it has started since its last wait */
    int node_steps;
    bool has_published; /* in the node step at hand */
};

struct tt_routines {
    struct tt_routine *entries; /* made on first use */
    int count;
    int next_victim;
    struct tt_routine *latest;
    struct tt_headway headway;
};

/* The context must not be busy. This numbers the call. Unless it returns true, the call is not yet
 * over, and must go to tt_engine_take_over. The call comes by value, so that the node's short way
 * can keep its own in registers. */
bool tt_routine_run(struct tt_context *context, struct tt_small_call call);

/* With the lock: gives the request a run that stands where the routine stopped. */
tutti_status tt_routine_hand_over(struct tt_request *request);

/* learning.c. From a run that has yet to take a step. */
void tt_routine_learn(struct tt_routine *routine, const struct tt_request *request);

void tt_routines_destroy(struct tt_routines *routines);

#endif
