#include "steps.h"

enum kind {
    ALLREDUCE,
    REDUCE,
    SCAN,
    BCAST,
    ALLGATHER,
    ALLTOALL,
    BARRIER,
    KINDS
};

enum {
    LARGEST = 60000
};

struct step {
    enum kind kind;
    size_t count;
    tutti_type type;
    tutti_op op;
    int root;
    uint32_t salt;
};

static uint32_t in[(LARGEST + 1) * MOST_MEMBERS];
static uint32_t out[LENGTH(in) + 1];

static uint32_t value(const struct step *step, int rank, size_t index)
{
    return step->salt + 1000003U * (uint32_t)rank + (uint32_t)index;
}

static uint32_t sum(const struct step *step, int ranks, size_t index)
{
    uint32_t total = 0;
    for (int rank = 0; rank < ranks; rank++)
        total = step->op == TUTTI_SUM ? total + value(step, rank, index)
                                      : total ^ value(step, rank, index);
    return total;
}

static void apply_twist(struct step *step, int twist, int size)
{
    bool reduces = step->kind <= SCAN;
    if (twist % 5 == 0 && reduces)
        step->op = TUTTI_BXOR;
    else if (twist % 5 == 1 && reduces)
        step->type = TUTTI_I32;
    else if (twist % 5 <= 2 && (step->kind == BCAST || step->kind == REDUCE))
        step->root = (step->root + 1) % size;
    else if (twist % 5 == 3 && step->kind != BARRIER)
        step->count = step->count > 1000 ? step->count / 1000 : step->count + 1;
    else
        step->kind = (enum kind)(((int)step->kind + 1 + twist % (KINDS - 1)) % KINDS);
}

static tutti_status call(const struct step *step, tutti_comm *comm)
{
    switch (step->kind) {
    case ALLREDUCE:
        return tutti_allreduce(in, out, step->count, step->type, step->op, comm);
    case REDUCE:
        return tutti_reduce(in, out, step->count, step->type, step->op, step->root, comm);
    case SCAN:
        return tutti_scan(in, out, step->count, step->type, step->op, comm);
    case BCAST:
        return tutti_bcast(memcpy(out, in, step->count * sizeof *in), step->count, step->type,
                           step->root, comm);
    case ALLGATHER:
        return tutti_allgather(in, out, step->count, step->type, comm);
    case ALLTOALL:
        return tutti_alltoall(in, out, step->count, step->type, comm);
    default:
        return tutti_barrier(comm);
    }
}

static uint32_t expected(const struct step *step, int rank, int size, size_t index)
{
    if (step->kind <= SCAN)
        return sum(step, step->kind == SCAN ? rank + 1 : size, index);
    if (step->kind == BCAST)
        return value(step, step->root, index);
    size_t block = step->kind == ALLTOALL ? (size_t)rank * step->count : 0;
    return value(step, (int)(index / step->count), block + index % step->count);
}

tutti_status take_step(tutti_comm *comm, uint64_t seed, int twist)
{
    int rank = tutti_rank(comm);
    int size = tutti_size(comm);
    struct step step = {(enum kind)random_below(&seed, KINDS), 0, TUTTI_U32, TUTTI_SUM};
    step.count = (size_t)random_below(&seed, LARGEST);
    step.count >>= random_below(&seed, 16);
    step.root = random_below(&seed, size);
    step.salt = (uint32_t)next_random(&seed);
    if (twist > 0)
        apply_twist(&step, twist, size);
    size_t blocks = step.kind == BARRIER || (step.kind == REDUCE && rank != step.root) ? 0
                    : step.kind >= ALLGATHER ? (size_t)size
                                             : 1;
    for (size_t i = 0; i < step.count * (step.kind == ALLTOALL ? blocks : 1); i++)
        in[i] = value(&step, rank, i);
    out[blocks * step.count] = step.salt;
    tutti_status status = call(&step, comm);
    EXPECT(out[blocks * step.count] == step.salt, "kind %d wrote past its buffer", step.kind);
    for (size_t i = 0; status == TUTTI_OK && i < blocks * step.count; i++)
        EXPECT(out[i] == expected(&step, rank, size, i), "kind %d on rank %d, at %zu", step.kind,
               rank, i);
    return status;
}
