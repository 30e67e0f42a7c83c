/* One collective call, with guarded buffers and its result worked out serially. */
#ifndef TESTS_CALL_H
#define TESTS_CALL_H

#include "../support/twins.h"
#include "job.h"

enum kind {
    BCAST,
    ALLREDUCE,
    REDUCE,
    SCAN,
    EXSCAN,
    ALLGATHER,
    GATHER,
    SCATTER,
    ALLTOALL,
    REDUCE_SCATTER_BLOCK,
    ALLGATHERV,
    GATHERV,
    SCATTERV,
    ALLTOALLV,
    REDUCE_SCATTER,
    BARRIER,
    KINDS,
};

enum form {
    BLOCKING,
    NON_BLOCKING,
    PERSISTENT,
    FORMS,
};

struct call {
    enum kind kind;
    struct inputs inputs;
    size_t count; /* with uneven blocks, the most in one */
    int root;
    bool in_place;
    enum form form;
};

/* A buffer at an odd address between guards, and what the whole must hold after the call. */
struct buffer {
    char *whole;
    char *expected_whole;
    size_t bytes;
    char *data;
    char *expected;
    size_t *counts; /* by rank; these two are set if it has a block for each */
    size_t *offsets;
    bool is_packed;
    tutti_comm *allocator; /* NULL for malloc */
    struct twin twin;
};

struct trial {
    struct call call;
    tutti_comm *comm;
    int rank;
    int size;
    struct buffer in;
    struct buffer out;
    const char *in_argument;
    char *out_argument;
    size_t own_count;
    tutti_request *request;
};

/* Makes the call, or starts it. */
void trial_start(struct trial *trial, const struct call *call, tutti_comm *comm);
/* Waits, and expects the right output, the input unchanged and no other byte written. A persistent
 * call then runs once more, on other inputs, if `again`. */
void trial_finish(struct trial *trial, bool again);

void check_call(const struct call *call, tutti_comm *comm);

/* forms.c: calls the API. */
void trial_call(struct trial *trial);

static inline bool kind_fits(enum kind kind, struct inputs inputs)
{
    return reference_fits(inputs.type, inputs.op) &&
           !((kind == SCAN || kind == EXSCAN) && inputs.op == TUTTI_AVG);
}

#endif
