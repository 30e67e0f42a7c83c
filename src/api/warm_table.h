/* The warm calls that a communicator keeps. */
#ifndef TT_API_WARM_TABLE_H
#define TT_API_WARM_TABLE_H

#include "api/warm.h"
#include "exec/warm.h"

enum {
    TT_WARM_TABLE_BITS = 4,
    /* A short-lived communicator is spared the table. */
    TT_CALLS_BEFORE_WARMTH = 8,
};

struct tt_warm_call {
    struct tt_request request;
    struct tt_warm_schedule schedule;
    size_t bytes; /* for the report */
    struct tt_tally *tally;
    struct tt_signature_words words; /* without what changes from call to call */
    bool is_trusted; /* its buffers are on the host, for as long as there is no GPU driver */
};

/* A call gets warm when it finds its own arguments here, so one that never repeats costs no memory.
 */
struct tt_warm_entry {
    const void *in;
    const void *out;
    uint64_t count_and_root;
    uint64_t kind;
    struct tt_warm_call *call;
    bool is_unfit;
};

struct tt_warm_table {
    struct tt_warm_entry entries[1 << TT_WARM_TABLE_BITS];
};

void tt_warm_call_free(struct tt_warm_call *call);

#endif
