/* Calls that move records of six ints, which each rank describes as it likes. */
#include "differential.h"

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
    ALLTOALLW,
    KINDS,
};

/* `all` has a block for each rank. So has `own` in an alltoall. */
static int call(const struct step *step, enum kind kind, struct buffer *own, struct buffer *all)
{
    int root = step->root;
    MPI_Comm comm = step->comm;
    switch (kind) {
    case BCAST:
        return CALL(Bcast, Ibcast, EVEN(own), root, comm);
    case ALLGATHER:
        return CALL(Allgather, Iallgather, EVEN(own), EVEN(all), comm);
    case GATHER:
        return CALL(Gather, Igather, EVEN(own), EVEN(all), root, comm);
    case SCATTER:
        return CALL(Scatter, Iscatter, EVEN(all), EVEN(own), root, comm);
    case ALLTOALL:
        return CALL(Alltoall, Ialltoall, EVEN(own), EVEN(all), comm);
    case ALLGATHERV:
        return IN_EITHER_SIZE(Allgatherv, Iallgatherv, (EVEN(own), SMALL(all), all->type, comm),
                              (EVEN(own), LARGE(all), all->type, comm));
    case GATHERV:
        return IN_EITHER_SIZE(Gatherv, Igatherv, (EVEN(own), SMALL(all), all->type, root, comm),
                              (EVEN(own), LARGE(all), all->type, root, comm));
    case SCATTERV:
        return IN_EITHER_SIZE(Scatterv, Iscatterv, (SMALL(all), all->type, EVEN(own), root, comm),
                              (LARGE(all), all->type, EVEN(own), root, comm));
    case ALLTOALLV:
        return IN_EITHER_SIZE(Alltoallv, Ialltoallv,
                              (SMALL(own), own->type, SMALL(all), all->type, comm),
                              (LARGE(own), own->type, LARGE(all), all->type, comm));
    default:
        /* On a lone rank, Open MPI takes these displacements for elements. */
        if (is_reference() && step->size == 1 && own->base != MPI_IN_PLACE)
            return MPI_Sendrecv(block_of(own, 0), own->table.counts[0], own->types[0], 0, 0,
                                block_of(all, 0), all->table.counts[0], all->types[0], 0, 0, comm,
                                MPI_STATUS_IGNORE);
        return IN_EITHER_SIZE(Alltoallw, Ialltoallw,
                              (SMALL(own), own->types, SMALL(all), all->types, comm),
                              (LARGE(own), own->types, LARGE(all), all->types, comm));
    }
}

/* `even` is -1 for counts that differ. */
static void draw_records(int records[][MOST_RANKS], int size, int even, bool is_symmetric)
{
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++)
            records[from][to] = even >= 0                   ? even
                                : is_symmetric && to < from ? records[to][from]
                                                            : shared_count();
}

const char *move_something(struct step *step)
{
    static const char *const names[KINDS] = {"bcast",     "allgather",  "gather",  "scatter",
                                             "alltoall",  "allgatherv", "gatherv", "scatterv",
                                             "alltoallv", "alltoallw"};
    enum kind kind = (enum kind)shared_choice(KINDS);
    bool is_uneven = kind >= ALLGATHERV;
    bool transposes = kind == ALLTOALL || kind >= ALLTOALLV;
    bool has_root = kind == GATHER || kind == SCATTER || kind == GATHERV || kind == SCATTERV;
    int even = shared_count();
    int records[MOST_RANKS][MOST_RANKS] = {0}; /* by sender and receiver */
    int incoming[MOST_RANKS] = {0};
    draw_records(records, step->size, is_uneven ? -1 : even, transposes && step->in_place);
    for (int from = 0; from < step->size; from++)
        incoming[from] = records[from][transposes ? step->rank : 0];
    /* Hosts take MPI_BOTTOM for both buffers as a sign that they overlap. */
    enum shape first = draw_shape(SHAPES);
    enum shape second = draw_shape(first == ABSOLUTE ? ABSOLUTE : SHAPES);
    /* MPICH 4.0's allgatherv fails on mixed datatypes, and ignores a lone rank's displacement. */
    bool is_tame = kind == ALLGATHERV && getenv("TAME_ALLGATHERV");
    if (is_tame)
        first = second = VECTOR;
    enum spacing spacing = kind == ALLTOALLW ? TYPED_BLOCKS
                           : is_uneven       ? UNEVEN_BLOCKS
                                             : EVEN_BLOCKS;
    struct buffer own = make_buffer(first, records[step->rank], transposes ? step->size : 1,
                                    transposes ? spacing : EVEN_BLOCKS);
    struct buffer all = make_buffer(second, incoming, step->size,
                                    is_tame && step->size == 1 ? EVEN_BLOCKS : spacing);
    struct buffer given_own = own;
    struct buffer given_all = all;
    if (has_root && step->rank != step->root)
        given_all = (struct buffer){.type = MPI_DATATYPE_NULL};
    else if (step->in_place && kind != BCAST)
        given_own = (struct buffer){.base = MPI_IN_PLACE, .type = MPI_DATATYPE_NULL};

    for (int i = 0; i < times_to_call(step); i++)
        EXPECT(call(step, kind, &given_own, &given_all) == MPI_SUCCESS, "%s", names[kind]);
    free_types(&own);
    free_types(&all);
    see_through(step);
    finish_buffer(step, &own);
    finish_buffer(step, &all);
    return names[kind];
}
