/* For each collective: its input, the call, and what must come out. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "base/shape.h"
#include "pattern.h"

struct workload {
    /* Set by the caller. */
    enum tt_collective collective;
    tutti_type type;
    tutti_op op;
    bool in_place;
    tutti_comm *allocator; /* NULL for malloc */
    bool is_on_gpu;
    int rank;
    int size;
    size_t count; /* in one rank's block; it may shrink after workload_open */
    int root;
    size_t phase;

    char *in;
    char *out;
    char *given_in; /* to the call: the same two, or their twins on the GPU */
    char *given_out;
    size_t *counts; /* for the calls that take one for each rank; all alike */
    struct pattern input;
    struct pattern result;
};

/* False if there is no memory. It needs closing either way. */
bool workload_open(struct workload *work);
void workload_close(struct workload *work);

void workload_prepare(const struct workload *work);
tutti_status workload_call(const struct workload *work, tutti_comm *comm);
bool workload_is_right(const struct workload *work);

/* The bytes that algorithm bandwidth counts, and the share of them that must cross a link. */
double workload_bytes(const struct workload *work);
double workload_bus_factor(const struct workload *work);

#endif
