/* Derived datatypes, in a flattened form that is quick to copy.
 *
 * A datatype is a list of *runs*. A run is some *items* at a fixed stride, and an item is either
 * plain bytes or an element of an inner datatype. Nesting stays only where flattening it would take
 * memory for each item, so a subarray has a level for each dimension that has gaps, and no more.
 *
 * The *packed* form of data is its bytes in the order of the runs, without the gaps. */
#ifndef TT_DATATYPE_DATATYPE_H
#define TT_DATATYPE_DATATYPE_H

#include <stdatomic.h>

#include "base/error.h"

enum {
    /* Copying recurses once for each level, and a caller's stack may be small. */
    TT_DEEPEST_DATATYPE = 24
};

struct tt_run {
    ptrdiff_t offset;
    ptrdiff_t stride;
    size_t count;
    size_t bytes;              /* of one item, packed */
    struct tt_datatype *inner; /* NULL if an item is plain bytes */
    size_t start;              /* of the run in the packed form */
};

/* A list of runs. It holds their inner datatypes, and has no empty run. */
struct tt_runs {
    struct tt_run *list;
    size_t length;
    size_t capacity;
    size_t size; /* of its packed form */
};

struct tt_datatype {
    atomic_long holds;
    struct tt_runs runs;
    ptrdiff_t extent;
    ptrdiff_t lowest; /* its bytes lie from here up to `highest` */
    ptrdiff_t highest;
    int depth;
    size_t pieces; /* the contiguous pieces of an element, or SIZE_MAX if it has inner datatypes */
};

static inline bool tt_run_is_contiguous(const struct tt_run *run)
{
    return run->count == 1 && !run->inner;
}

/* Returns the simplest run that is equal to `run`. Its bytes together must fit a size_t. */
struct tt_run tt_run_simplify(struct tt_run run);

/* Adds a simplified run. If it continues the last, the two become one. */
tutti_status tt_runs_add(struct tt_runs *runs, struct tt_run run);
/* Empties the list, and keeps its memory. */
void tt_runs_clear(struct tt_runs *runs);

/* A new datatype has no runs, and one hold. It returns NULL if there is no memory. */
struct tt_datatype *tt_datatype_new(ptrdiff_t extent);
/* Adds a run of any kind, or refuses one that leaves the address space or nests too deeply. */
tutti_status tt_datatype_add(struct tt_datatype *type, struct tt_run run);
void tt_datatype_release(struct tt_datatype *type);

/* The lowest byte of a run's items, and the one past their highest. These return false if those
 * leave the address space. */
bool tt_run_bounds(const struct tt_run *run, ptrdiff_t *lowest, ptrdiff_t *highest);

/* pack.c. A part of the packed form, and where its bytes are kept. */
struct tt_packing {
    char *packed;
    size_t start;
    size_t bytes;
    bool packs; /* or else it unpacks */
};

/* Copies that part from or to the memory that the runs describe. Their offsets count from `base`.
 */
void tt_runs_copy(const struct tt_runs *runs, uintptr_t base, struct tt_packing part);

#endif
