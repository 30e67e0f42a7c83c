/* Splits and duplicates communicators, with one allgather, and one allreduce to agree on
 * success. */
#include <stdlib.h>

#include "api/collectives.h"

struct record {
    struct tt_member member;
    int32_t key;
    int32_t rank;
    int64_t colour;
};

static int by_key_then_rank(const void *left, const void *right)
{
    const struct record *a = left;
    const struct record *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

static tutti_status join_colour(tutti_comm *comm, struct record *records, int64_t colour,
                                tutti_comm **part)
{
    int size = 0;
    for (int rank = 0; rank < comm->context.layout.size; rank++)
        if (records[rank].colour == colour)
            records[size++] = records[rank];
    qsort(records, (size_t)size, sizeof *records, by_key_then_rank);
    struct tt_member *members = malloc((size_t)tt_max_int(size, 1) * sizeof *members);
    if (!members)
        return TT_NO_MEMORY("a communicator's members");
    int own = 0;
    for (int rank = 0; rank < size; rank++) {
        members[rank] = records[rank].member;
        if (records[rank].rank == comm->context.rank)
            own = rank;
    }
    tutti_status status = tt_comm_new(comm->job, members, size, own, part);
    free(members);
    return status;
}

static tutti_status split(const char *function, tutti_comm *comm, int64_t colour, int key,
                          tutti_comm **part)
{
    if (part)
        *part = NULL;
    if (!comm)
        return TT_NULL_ARGUMENT(function, "the communicator");
    TT_TRY(tt_comm_enter(comm, function));
    if (!part)
        return tt_comm_refuse(&comm->watch,
                              TT_NULL_ARGUMENT(function, "the place for the new communicator"));
    if (colour < 0 && colour != TUTTI_NOBODY)
        return tt_comm_refuse(&comm->watch,
                              TT_REFUSE("%s: the colour %d is negative, and not TUTTI_NOBODY",
                                        function, (int)colour));
    struct record *records = malloc((size_t)comm->context.layout.size * sizeof *records);
    if (!records)
        return tt_comm_refuse(&comm->watch, TT_NO_MEMORY("a communicator's members"));

    struct record mine = {tt_member_new(&comm->job->engine), key, comm->context.rank, colour};
    tutti_status status = tt_collective_run_uncounted(
        &(struct tt_arguments){TT_ALLGATHER, &mine, records, sizeof mine, .type = TUTTI_U8}, comm);
    tutti_status joined =
        status != TUTTI_OK || colour < 0 ? TUTTI_OK : join_colour(comm, records, colour, part);
    tt_member_settle(&comm->job->engine, &mine.member, *part ? &(*part)->context : NULL);
    if (status == TUTTI_OK)
        status = tt_comm_agree(comm, joined, "another communicator");
    free(records);
    if (status != TUTTI_OK && *part) {
        tt_comm_close(*part);
        *part = NULL;
    }
    return status;
}

tutti_status tutti_comm_split(tutti_comm *comm, int colour, int key, tutti_comm **part)
{
    return split("tutti_comm_split", comm, colour, key, part);
}

tutti_status tutti_comm_split_node(tutti_comm *comm, tutti_comm **node)
{
    uint64_t identity = comm ? comm->job->directory.nodes[comm->job->engine.rank] : 0;
    return split("tutti_comm_split_node", comm, (int64_t)(identity >> 1), 0, node);
}

tutti_status tutti_comm_dup(tutti_comm *comm, tutti_comm **copy)
{
    return split("tutti_comm_dup", comm, 0, 0, copy);
}
