/* Sums with a factor, which differs from rank to rank. */
#include "job.h"

enum {
    COUNT = 700
};

static double factor_of(int rank)
{
    return rank % 2 ? 0.5 : -2;
}

/* These are small enough that every sum is exact in every type. */
static double input_of(int rank, size_t index, int start)
{
    return (double)((index + (size_t)(rank + start)) % 5);
}

static double sum_of(int ranks, size_t index, int start)
{
    double sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += factor_of(rank) * input_of(rank, index, start);
    return sum;
}

struct trial {
    tutti_collective_kind kind;
    tutti_type type;
    bool is_in_place;
};

static void check_trial(struct trial trial, tutti_op op, tutti_comm *world)
{
    int rank = tutti_rank(world);
    tutti_type real = trial.type == TUTTI_COMPLEX_F32   ? TUTTI_F32
                      : trial.type == TUTTI_COMPLEX_F64 ? TUTTI_F64
                                                        : trial.type;
    size_t unit = reference_size(real);
    size_t block = COUNT * reference_size(trial.type) / unit;
    bool scatters = trial.kind == TUTTI_REDUCE_SCATTER_BLOCK;
    size_t reals = block * (size_t)(scatters ? tutti_size(world) : 1);
    char *in = allocate(reals * unit);
    char *out = trial.is_in_place ? in : allocate(block * unit);
    tutti_call call = {sizeof call, trial.kind, 0, op, trial.is_in_place, {in, COUNT, trial.type},
                       {out}};
    tutti_request *request = NULL;
    EXPECT_OK(tutti_collective_init(&call, world, &request));
    for (int start = 0; start < 3; start++) {
        for (size_t i = 0; i < reals; i++)
            reference_store(real, in + i * unit, input_of(rank, i, start));
        EXPECT_OK(start == 0 ? tutti_collective(&call, world) : tutti_start(request));
        EXPECT_OK(tutti_wait(&request));
        int ranks = trial.kind == TUTTI_SCAN ? rank + 1 : tutti_size(world);
        for (size_t i = 0; i < block && (trial.kind != TUTTI_REDUCE || rank == 0); i++)
            EXPECT(reference_load(real, out + i * unit) ==
                       sum_of(ranks, i + (scatters ? (size_t)rank * block : 0), start),
                   "kind %d, type %d, at %zu", trial.kind, trial.type, i);
        EXPECT(trial.is_in_place || reference_load(real, in + unit) == input_of(rank, 1, start),
               "the input has changed");
    }
    EXPECT_OK(tutti_request_free(&request));
    if (out != in)
        free(out);
    free(in);
}

void scaled_sums(tutti_comm *world)
{
    static const tutti_collective_kind kinds[] = {TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_SCAN,
                                                  TUTTI_REDUCE_SCATTER_BLOCK};
    tutti_op op = 0;
    EXPECT_OK(tutti_op_create_scaled_sum(factor_of(tutti_rank(world)), &op));
    for (size_t i = 0; i < 2 * LENGTH(kinds); i++)
        for (tutti_type type = TUTTI_F16; type <= TUTTI_COMPLEX_F64; type++)
            check_trial((struct trial){kinds[i / 2], type, i % 2}, op, world);
    /* Plain sums this small take shorter paths, once they have been made often. */
    for (int i = 0; i < 20; i++) {
        double value = input_of(tutti_rank(world), 0, i);
        EXPECT_OK(tutti_allreduce(&value, &value, 1, TUTTI_F64, op, world));
        EXPECT(value == sum_of(tutti_size(world), 0, i), "got %g", value);
    }
    EXPECT_REFUSED(tutti_allreduce(&(int){0}, &(int){0}, 1, TUTTI_I32, op, world),
                   "a scaled sum does not fit the type i32");
    EXPECT_REFUSED(tutti_reduce(NULL, &(float){0}, 1, TUTTI_F32, op, 0, world), "null");
    EXPECT_OK(tutti_op_free(op));
}
