/* Calls that move records of six ints, which each rank describes as it likes. */
#include "differential.h"

struct buffer {
    int *memory;
    size_t ints;
    struct twin twin;
    void *base;
    MPI_Datatype type;
    int per_record; /* elements of `type` */
    struct table table;
};

/* Uneven blocks lie in a rotated order, with gaps, and some before the buffer's address. */
static struct buffer make_buffer(enum shape shape, const int *records, int blocks, bool is_uneven)
{
    struct buffer buffer = {0};

    int before = is_uneven ? own_choice(3) : 0;
    int next = -before;
    buffer.per_record = shape == SINGLE_INTS ? RECORD_INTS : 1;
    for (int i = 0, turn = own_choice(blocks); i < blocks; i++) {
        int block = (i + turn) % blocks;
        buffer.table.large_counts[block] = buffer.table.counts[block] =
            records[block] * buffer.per_record;
        buffer.table.large_places[block] = buffer.table.places[block] = next * buffer.per_record;
        next += records[block] + own_choice(2);
    }
    int width = record_width(shape);
    buffer.ints = (size_t)(before + next + 1) * (size_t)width;
    buffer.memory = allocate(buffer.ints * sizeof(int));
    for (size_t i = 0, first = (size_t)own_choice(1 << 30); i < buffer.ints; i++)
        buffer.memory[i] = (int)(first + i);
    buffer.twin = make_twin(buffer.memory, buffer.ints * sizeof(int));
    int *start = (int *)twin_address(&buffer.twin, buffer.memory) + (ptrdiff_t)before * width;
    buffer.type = record_type(shape, start);
    buffer.base = shape == ABSOLUTE ? MPI_BOTTOM : start;
    return buffer;
}

static void finish(struct step *step, struct buffer *buffer)
{
    twin_download(&buffer->twin);
    twin_free(&buffer->twin);
    absorb(step, buffer->memory, buffer->ints * sizeof(int));
    free(buffer->memory);
    if (buffer->type != MPI_INT)
        MPI_Type_free(&buffer->type);
}

enum kind {
    BCAST,
    ALLGATHER,
    GATHER,
    SCATTER,
    ALLTOALL,
    ALLGATHERV,
    GATHERV,
    SCATTERV,
    ALLTOALLV,
    KINDS,
};

#define EVEN(buffer) (buffer)->base, (buffer)->table.counts[0], (buffer)->type
#define SMALL(buffer) (buffer)->base, (buffer)->table.counts, (buffer)->table.places, (buffer)->type
#define LARGE(buffer)                                                                              \
    (buffer)->base, (buffer)->table.large_counts, (buffer)->table.large_places, (buffer)->type

/* `all` has a block for each rank. So has `own` in an alltoall. */
static int call(const struct step *step, enum kind kind, struct buffer *own, struct buffer *all)
{
    int root = step->root;
    MPI_Comm comm = step->comm;
    switch (kind) {
    case BCAST:
        return CALL(MPI_Bcast, EVEN(own), root, comm);
    case ALLGATHER:
        return CALL(MPI_Allgather, EVEN(own), EVEN(all), comm);
    case GATHER:
        return CALL(MPI_Gather, EVEN(own), EVEN(all), root, comm);
    case SCATTER:
        return CALL(MPI_Scatter, EVEN(all), EVEN(own), root, comm);
    case ALLTOALL:
        return CALL(MPI_Alltoall, EVEN(own), EVEN(all), comm);
    case ALLGATHERV:
        return IN_EITHER_FORM(MPI_Allgatherv, (EVEN(own), SMALL(all), comm),
                              (EVEN(own), LARGE(all), comm));
    case GATHERV:
        return IN_EITHER_FORM(MPI_Gatherv, (EVEN(own), SMALL(all), root, comm),
                              (EVEN(own), LARGE(all), root, comm));
    case SCATTERV:
        return IN_EITHER_FORM(MPI_Scatterv, (SMALL(all), EVEN(own), root, comm),
                              (LARGE(all), EVEN(own), root, comm));
    default:
        return IN_EITHER_FORM(MPI_Alltoallv, (SMALL(own), SMALL(all), comm),
                              (LARGE(own), LARGE(all), comm));
    }
}

const char *move_something(struct step *step)
{
    static const char *const names[KINDS] = {"bcast",   "allgather", "gather",
                                             "scatter", "alltoall",  "allgatherv",
                                             "gatherv", "scatterv",  "alltoallv"};
    enum kind kind = (enum kind)shared_choice(KINDS);
    bool is_uneven = kind >= ALLGATHERV;
    bool transposes = kind == ALLTOALL || kind == ALLTOALLV;
    bool has_root = kind == GATHER || kind == SCATTER || kind == GATHERV || kind == SCATTERV;
    int even = shared_count();
    int records[MOST_RANKS][MOST_RANKS] = {0}; /* by sender and receiver */
    int incoming[MOST_RANKS] = {0};
    for (int from = 0; from < step->size; from++)
        for (int to = 0; to < step->size; to++)
            records[from][to] = !is_uneven                                  ? even
                                : transposes && step->in_place && to < from ? records[to][from]
                                                                            : shared_count();
    for (int from = 0; from < step->size; from++)
        incoming[from] = records[from][transposes ? step->rank : 0];
    /* Hosts take MPI_BOTTOM for both buffers as a sign that they overlap. */
    enum shape first = (enum shape)own_choice(SHAPES);
    enum shape second = (enum shape)own_choice(first == ABSOLUTE ? ABSOLUTE : SHAPES);
    /* MPICH 4.0's allgatherv fails on mixed datatypes, and ignores a lone rank's displacement. */
    bool is_tame = kind == ALLGATHERV && getenv("TAME_ALLGATHERV");
    if (is_tame)
        first = second = VECTOR;
    struct buffer own =
        make_buffer(first, records[step->rank], transposes ? step->size : 1, kind == ALLTOALLV);
    struct buffer all =
        make_buffer(second, incoming, step->size, is_uneven && !(is_tame && step->size == 1));
    struct buffer given_own = own;
    struct buffer given_all = all;
    if (has_root && step->rank != step->root)
        given_all = (struct buffer){.type = MPI_DATATYPE_NULL};
    else if (step->in_place && kind != BCAST)
        given_own = (struct buffer){.base = MPI_IN_PLACE, .type = MPI_DATATYPE_NULL};

    EXPECT(call(step, kind, &given_own, &given_all) == MPI_SUCCESS, "%s", names[kind]);
    finish(step, &own);
    finish(step, &all);
    return names[kind];
}
