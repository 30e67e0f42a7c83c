/* The memory that a call's description needs. It is reused by the next call. */
#ifndef TT_API_TABLE_H
#define TT_API_TABLE_H

#include <stdlib.h>

#include "datatype/view.h"
#include "reduce/scaling.h"

struct tt_array {
    size_t *values;
    size_t capacity;
};

struct tt_table {
    struct tt_array blocks;  /* the counts and offsets of a call with uneven blocks */
    struct tt_array lowered; /* the same, on their way from derived types to bytes */
    struct tt_view views[2]; /* of the input and of the output */
    struct tt_scaling scaling;
    char *scaled; /* the input of a scaled sum, if the output has no room for that */
};

/* What the array held is lost. */
static inline tutti_status tt_array_reserve(struct tt_array *array, size_t needed)
{
    if (TT_UNLIKELY(needed > array->capacity)) {
        free(array->values);
        array->values = malloc(needed * sizeof *array->values);
        array->capacity = array->values ? needed : 0;
    }
    return array->values ? TUTTI_OK : TT_NO_MEMORY("a call's counts");
}

/* This comes just before each start of the call. */
static inline void tt_table_scale_input(const struct tt_table *table)
{
    if (TT_UNLIKELY(table->scaling.kernels))
        tt_scale(&table->scaling);
}

/* Lets go of the types and the scaled input of a call that is over. */
static inline void tt_table_clear(struct tt_table *table)
{
    if (TT_UNLIKELY(table->scaling.kernels)) {
        free(table->scaled);
        table->scaled = NULL;
        table->scaling.kernels = NULL;
    }
    for (size_t i = 0; i < TT_LENGTH(table->views); i++)
        if (TT_UNLIKELY(table->views[i].runs.length > 0))
            tt_runs_clear(&table->views[i].runs);
}

static inline void tt_table_destroy(struct tt_table *table)
{
    free(table->scaled);
    free(table->blocks.values);
    free(table->lowered.values);
    for (size_t i = 0; i < TT_LENGTH(table->views); i++)
        tt_view_destroy(&table->views[i]);
}

#endif
