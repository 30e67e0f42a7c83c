/* Finds the warm call that a collective's arguments repeat. progress/warm.h says what that is. */
#ifndef TT_API_WARM_H
#define TT_API_WARM_H

#include "api/small.h"
#include "progress/warm.h"

enum {
    TT_WARM_BITS = 4,
    TT_WARM_MAX = 4096, /* bytes of a vector or a block */
};

struct tt_warm_key {
    const void *in;
    const void *out;
    uint64_t count_and_root;
    uint64_t kind; /* the collective, its type and its op */
};

/* A call gets warm when it finds its own key here, so one that never repeats costs no memory. */
struct tt_warm_entry {
    struct tt_warm_key key;
    struct tt_warm_call *call;
    bool is_unfit;
};

struct tt_warm_table {
    struct tt_warm_entry entries[1 << TT_WARM_BITS];
};

/* The count must have 32 bits at most. */
TT_FOLDED struct tt_warm_key tt_warm_key_of(const struct tt_arguments *arguments)
{
    return (struct tt_warm_key){arguments->in, arguments->out,
                                arguments->count | (uint64_t)(uint32_t)arguments->root << 32,
                                (uint64_t)(uint32_t)arguments->type << 32 |
                                    (uint32_t)arguments->op << 8 | arguments->collective};
}

TT_FOLDED struct tt_warm_entry *tt_warm_entry_of(struct tt_warm_table *table,
                                                 struct tt_warm_key key)
{
    uint64_t mixed = (uintptr_t)key.out + key.count_and_root + key.kind;
    return &table->entries[mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TT_WARM_BITS)];
}

TT_FOLDED bool tt_is_same_key(const struct tt_warm_key *a, struct tt_warm_key b)
{
    return a->in == b.in && a->out == b.out && a->count_and_root == b.count_and_root &&
           a->kind == b.kind;
}

/* Returns false if the call must take the general path. `status` is set only if it fails. */
TT_FOLDED bool tt_try_warm(const struct tt_arguments *arguments, tutti_comm *comm,
                           tutti_status *status)
{
    enum tt_collective collective = arguments->collective;
    if (tt_shapes[collective].counts != TT_EVEN_COUNTS || !comm || !comm->warm ||
        arguments->count > TT_WARM_MAX)
        return false;
    struct tt_warm_key key = tt_warm_key_of(arguments);
    const struct tt_warm_entry *entry = tt_warm_entry_of(comm->warm, key);
    struct tt_warm_call *call = entry->call;
    if (!call || !tt_is_same_key(&entry->key, key) || (unsigned)arguments->op >= TT_OPS ||
        tt_is_inherited(comm) || tt_small_needs_gpu(arguments, comm) ||
        !tt_warm_call_run(call, status))
        return false;
    tt_count_served(comm, TT_BLOCKING, tt_call_of(&call->request));
    return true;
}

/* For a blocking call that has just ended well by the general path. */
void tt_note_for_warmth(const struct tt_arguments *arguments, tutti_comm *comm,
                        const struct tt_request *request);
void tt_warm_table_free(struct tt_warm_table *table);

#endif
