/* A view makes a buffer with gaps look like its packed form.
 *
 * The ranks of a call may describe the same bytes with different datatypes, so no algorithm or
 * protocol may depend on one. Instead, a view has a range of *view addresses*, which lie in the
 * kernel's half of the address space and so are no program's. The executor and the transports
 * calculate with them as with any others. Only the functions that touch the bytes tell them apart,
 * and pack or unpack just the piece at hand: those of mem/copy.h, the reduction of a user's op, and
 * a TCP socket's. Anything else would fault on such an address. */
#ifndef TT_DATATYPE_VIEW_H
#define TT_DATATYPE_VIEW_H

#include "base/handles.h"
#include "datatype/datatype.h"

/* A view address is a set bit, the view's number, and this many bits of offset. */
enum {
    TT_VIEW_BITS = 63 - TT_HANDLE_BITS
};

struct tt_view {
    struct tt_runs runs; /* their offsets are addresses */
    char *start;         /* NULL until it is first opened */
};

static inline bool tt_is_view(const void *address)
{
    return TT_UNLIKELY((intptr_t)address < 0);
}

static inline bool tt_either_is_view(const void *one, const void *other)
{
    return TT_UNLIKELY(((intptr_t)one | (intptr_t)other) < 0);
}

/* A view starts as zeros. Its owner adds runs, opens it, and may then clear the runs to use it
 * again. It must stay where it is until it is destroyed. */
tutti_status tt_view_open(struct tt_view *view);
void tt_view_destroy(struct tt_view *view);

/* This is memcpy for addresses of which at least one is a view's. It goes forwards, so the two may
 * overlap if `to` is the lower. */
void tt_view_copy(char *to, const char *from, size_t bytes);

#endif
