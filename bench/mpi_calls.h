/* The calls that mpi_times.c times. */
#ifndef BENCH_MPI_CALLS_H
#define BENCH_MPI_CALLS_H

#include <mpi.h>
#include <stdbool.h>

/* The arguments for one size. All inputs of a call hold the same number, on all ranks. */
struct arguments {
    int rank;
    int size;
    int count; /* of floats in a block */
    float *in;
    float *out;
    int *counts; /* an odd rank's block is half as long */
    int *offsets;
    int total; /* of those counts */
    int *own_counts;
    int *own_offsets;
    int *ones;
    int *byte_offsets;
    MPI_Datatype *block_types;
    MPI_Datatype every_other;
    MPI_Comm ring;
    MPI_Op add;
};

/* A call leaves this many floats in `out`, and each is the sum of some inputs. */
struct result {
    int count;
    int terms;
    bool has_gaps; /* only every other float is one */
};

struct collective {
    const char *name;
    struct result (*call)(const struct arguments *at, int root);
    enum input {
        NO_INPUT,
        ONE_BLOCK,
        TWO_BLOCKS,
        BLOCK_FOR_EACH
    } input;
};

/* Each list ends with an entry that has no name. */
extern const struct collective plain_calls[];
extern const struct collective habitual_calls[];

/* Both are collective. */
struct arguments arguments_make(int count);
void arguments_free(struct arguments *at);

#endif
