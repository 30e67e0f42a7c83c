/* Derived types, by their handles. */
#ifndef TT_API_TYPES_H
#define TT_API_TYPES_H

#include "api/check.h"

/* Any type. A built-in or opaque one has no `derived`. */
struct tt_element {
    struct tt_datatype *derived;
    size_t size;
    ptrdiff_t extent;
};

static inline bool tt_is_derived(tutti_type type)
{
    return type >= TT_DERIVED_TYPE;
}

tutti_status tt_find_derived(tutti_type type, struct tt_element *element);

static inline tutti_status tt_find_element(tutti_type type, struct tt_element *element)
{
    if (tt_is_derived(type))
        return tt_find_derived(type, element);
    size_t size = 0;
    TT_TRY(tt_check_count(1, type, &size));
    *element = (struct tt_element){NULL, size, (ptrdiff_t)size};
    return TUTTI_OK;
}

/* Describes an array of `count` elements at `address` as a simplified run, which holds nothing. */
static inline tutti_status tt_run_of_array(const struct tt_element *element, uintptr_t address,
                                           size_t count, struct tt_run *run)
{
    ptrdiff_t bytes = 0;
    if (TT_UNLIKELY(__builtin_mul_overflow(count, element->size, &bytes)))
        return TT_REFUSE("%zu elements of %zu bytes overflow the address space", count,
                         element->size);
    if (bytes > 0 && element->derived)
        *run = tt_run_simplify((struct tt_run){(ptrdiff_t)address, element->extent, count,
                                               element->size, .inner = element->derived});
    else
        *run = (struct tt_run){(ptrdiff_t)address, .count = 1, .bytes = (size_t)bytes};
    return TUTTI_OK;
}

/* Refuses a run, with an address for its offset, that is null, wraps or lies in a GPU. */
tutti_status tt_check_gapped(const struct tt_run *run, const char *name);

#endif
