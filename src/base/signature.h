/* What all ranks must agree on about a call. It travels with the data, so a mismatch is seen by
 * the first rank that would have used the wrong bytes. */
#ifndef TT_BASE_SIGNATURE_H
#define TT_BASE_SIGNATURE_H

#include <string.h>

#include "base/names.h"

/* It has no padding, so it compares as bytes. */
struct tt_signature {
    uint64_t count; /* bytes, if the call only moves data; of shared uneven counts, a hash */
    uint32_t call;  /* counts the communicator's collectives from 1, and wraps */
    int32_t root;   /* -1 if there is none */
    uint16_t collective;
    uint16_t type; /* 0 if the call only moves data */
    uint32_t op;
};

enum {
    TT_SIGNATURE_TEXT = 160
};

static inline bool tt_signature_equal(const struct tt_signature *a, const struct tt_signature *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Such as "allreduce of 99 f32 with sum". Safe on a signature from the wire. Returns `text`. */
const char *tt_signature_text(const struct tt_signature *signature, char text[TT_SIGNATURE_TEXT]);

#endif
