/* Finds the warm call that a collective's arguments repeat. exec/warm.h says what that is. */
#ifndef TT_API_WARM_H
#define TT_API_WARM_H

#include "api/collectives.h"

enum {
    TT_WARM_MAX = 4096 /* bytes of a vector or a block */
};

/* The arguments that are not pointers, in two words. */
TT_FOLDED uint64_t tt_count_and_root(const struct tt_arguments *arguments)
{
    return arguments->count | (uint64_t)(uint32_t)arguments->root << 32;
}

TT_FOLDED uint64_t tt_kind_of_call(const struct tt_arguments *arguments)
{
    return (uint64_t)(uint32_t)arguments->type << 32 | (uint32_t)arguments->op << 8 |
           arguments->collective;
}

TT_FOLDED bool tt_may_be_warm(const struct tt_arguments *arguments, const tutti_comm *comm)
{
    return tt_shapes[arguments->collective].counts == TT_EVEN_COUNTS && comm && comm->warm &&
           arguments->count <= TT_WARM_MAX && (unsigned)arguments->op < TT_OPS;
}

/* Makes a blocking call that tt_may_be_warm, whether it is warm or not. */
tutti_status tt_run_maybe_warm(const void *in, void *out, uint64_t count_and_root, uint64_t kind,
                               tutti_comm *comm);

/* For a blocking call that has just ended well by the general path. */
void tt_note_for_warmth(const struct tt_arguments *arguments, tutti_comm *comm,
                        const struct tt_request *request);
void tt_warm_table_free(struct tt_warm_table *table);

#endif
