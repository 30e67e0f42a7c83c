#include "datatype/datatype.h"

#include <stdlib.h>

enum {
    /* One element of a datatype with up to this many runs is replaced by those runs. So a struct
     * that a program builds member by member stays shallow. */
    MOST_SPLICED = 64
};

/* Offsets may be addresses, so they add up as those do, by wrapping. */
static ptrdiff_t advance(ptrdiff_t offset, size_t count, ptrdiff_t stride)
{
    return (ptrdiff_t)((size_t)offset + count * (size_t)stride);
}

struct tt_run tt_run_simplify(struct tt_run run)
{
    const struct tt_run *only =
        run.inner && run.inner->runs.length == 1 ? run.inner->runs.list : NULL;
    if (only && (only->count == 1 || run.count == 1 ||
                 run.stride == advance(0, only->count, only->stride))) {
        run.offset = advance(run.offset, 1, only->offset);
        run.stride = only->count == 1 ? run.stride : only->stride;
        run.count *= only->count;
        run.bytes = only->bytes;
        run.inner = only->inner;
    }
    if (!run.inner && run.stride == (ptrdiff_t)run.bytes) {
        run.bytes *= run.count;
        run.count = 1;
    }
    return run;
}

static bool absorb(struct tt_run *last, const struct tt_run *next)
{
    if (tt_run_is_contiguous(last) && tt_run_is_contiguous(next) &&
        next->offset == advance(last->offset, last->bytes, 1)) {
        last->bytes += next->bytes;
        return true;
    }
    ptrdiff_t stride =
        last->count == 1 ? advance(next->offset, (size_t)last->offset, -1) : last->stride;
    if (next->count > 1 || next->bytes != last->bytes || next->inner != last->inner ||
        next->offset != advance(last->offset, last->count, stride))
        return false;
    last->stride = stride;
    last->count++;
    return true;
}

tutti_status tt_runs_add(struct tt_runs *runs, struct tt_run run)
{
    if (run.count == 0 || run.bytes == 0)
        return TUTTI_OK;
    if (runs->length == runs->capacity) {
        size_t capacity = 2 * runs->capacity + 1;
        struct tt_run *list = realloc(runs->list, capacity * sizeof *list);
        if (!list)
            return TT_NO_MEMORY("a datatype");
        runs->list = list;
        runs->capacity = capacity;
    }
    run.start = runs->size;
    runs->size += run.count * run.bytes;
    if (runs->length > 0 && absorb(&runs->list[runs->length - 1], &run))
        return TUTTI_OK;
    if (run.inner)
        run.inner->holds++;
    runs->list[runs->length++] = run;
    return TUTTI_OK;
}

void tt_runs_clear(struct tt_runs *runs)
{
    for (size_t i = 0; i < runs->length; i++)
        if (runs->list[i].inner)
            tt_datatype_release(runs->list[i].inner);
    runs->length = 0;
    runs->size = 0;
}

struct tt_datatype *tt_datatype_new(ptrdiff_t extent)
{
    struct tt_datatype *type = malloc(sizeof *type);
    if (type)
        *type = (struct tt_datatype){.holds = 1, .extent = extent, .depth = 1};
    return type;
}

void tt_datatype_release(struct tt_datatype *type)
{
    if (atomic_fetch_sub(&type->holds, 1) > 1)
        return;
    tt_runs_clear(&type->runs);
    free(type->runs.list);
    free(type);
}

bool tt_run_bounds(const struct tt_run *run, ptrdiff_t *lowest, ptrdiff_t *highest)
{
    ptrdiff_t last = 0;
    if (__builtin_mul_overflow(run->count - 1, run->stride, &last) ||
        __builtin_add_overflow(last, run->offset, &last))
        return false;
    ptrdiff_t low = run->stride < 0 ? last : run->offset;
    ptrdiff_t high = run->stride < 0 ? run->offset : last;
    if (run->inner)
        return !__builtin_add_overflow(low, run->inner->lowest, lowest) &&
               !__builtin_add_overflow(high, run->inner->highest, highest);
    *lowest = low;
    return !__builtin_add_overflow(high, run->bytes, highest);
}

static tutti_status add_simplified(struct tt_datatype *type, struct tt_run run)
{
    int depth = run.inner ? run.inner->depth + 1 : 1;
    if (depth > TT_DEEPEST_DATATYPE)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "it has more than %d levels of gaps",
                       TT_DEEPEST_DATATYPE);
    TT_TRY(tt_runs_add(&type->runs, run));
    type->depth = tt_max_int(type->depth, depth);
    type->pieces = type->depth > 1 ? SIZE_MAX : type->pieces + run.count;
    return TUTTI_OK;
}

tutti_status tt_datatype_add(struct tt_datatype *type, struct tt_run run)
{
    if (run.count == 0 || run.bytes == 0)
        return TUTTI_OK;
    ptrdiff_t size = 0;
    ptrdiff_t lowest = 0;
    ptrdiff_t highest = 0;
    if (__builtin_mul_overflow(run.count, run.bytes, &size) ||
        __builtin_add_overflow(size, type->runs.size, &size) ||
        !tt_run_bounds(&run, &lowest, &highest))
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "it overflows the address space");
    bool is_first = type->runs.size == 0;
    type->lowest = is_first || lowest < type->lowest ? lowest : type->lowest;
    type->highest = is_first || highest > type->highest ? highest : type->highest;

    run = tt_run_simplify(run);
    if (!run.inner || run.count > 1 || run.inner->runs.length > MOST_SPLICED)
        return add_simplified(type, run);
    for (size_t i = 0; i < run.inner->runs.length; i++) {
        struct tt_run spliced = run.inner->runs.list[i];
        spliced.offset = advance(spliced.offset, 1, run.offset);
        TT_TRY(add_simplified(type, spliced));
    }
    return TUTTI_OK;
}
