/* Derived types. They belong to the process, not to a job. */
#include "api/types.h"

static struct tt_handles types = {.lock = PTHREAD_MUTEX_INITIALIZER};

tutti_status tt_find_derived(tutti_type type, struct tt_element *element)
{
    struct tt_datatype *derived = tt_handle_find(&types, (unsigned)type - TT_DERIVED_TYPE);
    if (!derived)
        return TT_REFUSE("%d is no type", type);
    *element = (struct tt_element){derived, derived->runs.size, derived->extent};
    return TUTTI_OK;
}

static tutti_status add_parts(struct tt_datatype *made, const tutti_part *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const tutti_part *part = &parts[i];
        struct tt_element element;
        tutti_status status = tt_find_element(part->type, &element);
        if (status == TUTTI_OK)
            status = tt_datatype_add(made, (struct tt_run){part->offset, part->stride, part->count,
                                                           element.size, .inner = element.derived});
        if (status != TUTTI_OK)
            return TT_FAIL(status, "tutti_type_create: part %zu: %s", i, tutti_last_error());
    }
    return TUTTI_OK;
}

tutti_status tutti_type_create(const tutti_part *parts, size_t count, ptrdiff_t extent,
                               tutti_type *type)
{
    if (!type || (!parts && count > 0))
        return TT_NULL_ARGUMENT("tutti_type_create", type ? "parts" : "type");
    struct tt_datatype *made = tt_datatype_new(extent);
    if (!made)
        return TT_NO_MEMORY("a datatype");
    int number = 0;
    tutti_status status = add_parts(made, parts, count);
    if (status == TUTTI_OK)
        status = tt_handle_add(&types, made, "derived types", &number);
    if (status == TUTTI_OK)
        *type = TT_DERIVED_TYPE + number;
    else
        tt_datatype_release(made);
    return status;
}

tutti_status tutti_type_free(tutti_type type)
{
    struct tt_datatype *derived = tt_handle_remove(&types, (unsigned)type - TT_DERIVED_TYPE);
    if (!derived)
        return TT_REFUSE("tutti_type_free: %d is no type from tutti_type_create", type);
    tt_datatype_release(derived);
    return TUTTI_OK;
}

tutti_status tutti_type_describe(tutti_type type, tutti_type_info *info)
{
    if (!info)
        return TT_NULL_ARGUMENT("tutti_type_describe", "info");
    struct tt_element element;
    if (tt_find_element(type, &element) != TUTTI_OK)
        return TT_REFUSE("tutti_type_describe: %s", tutti_last_error());
    *info = (tutti_type_info){element.size, element.extent, 0, element.extent, true};
    const struct tt_datatype *derived = element.derived;
    if (!derived || element.size == 0) {
        info->highest = (ptrdiff_t)element.size;
        return TUTTI_OK;
    }
    info->lowest = derived->lowest;
    info->highest = derived->highest;
    info->is_contiguous = derived->runs.length == 1 && tt_run_is_contiguous(derived->runs.list);
    return TUTTI_OK;
}

tutti_status tt_check_gapped(const struct tt_run *run, const char *name)
{
    ptrdiff_t lowest = 0;
    ptrdiff_t highest = 0;
    if (run->bytes == 0)
        return TUTTI_OK;
    if (!tt_run_bounds(run, &lowest, &highest) || lowest < 0)
        return TT_REFUSE("the %s buffer overflows the address space", name);
    if (lowest == 0)
        return TT_REFUSE("the %s buffer is null", name);
    if (tt_is_on_gpu(tt_pointer((uintptr_t)lowest)))
        return TT_REFUSE("the %s buffer is GPU memory, whose blocks may have no gaps", name);
    return TUTTI_OK;
}

static tutti_status convert(const void *elements, size_t count, tutti_type type,
                            struct tt_packing all)
{
    struct tt_element element;
    struct tt_run run;
    TT_TRY(tt_find_element(type, &element));
    TT_TRY(tt_run_of_array(&element, (uintptr_t)elements, count, &run));
    all.bytes = run.count * run.bytes;
    TT_TRY(tt_check_gapped(&run, "elements'"));
    TT_TRY(tt_check_buffer(all.packed, all.bytes, "packed"));
    tt_runs_copy(&(struct tt_runs){&run, .length = 1}, 0, all);
    return TUTTI_OK;
}

tutti_status tutti_pack(const void *elements, size_t count, tutti_type type, void *packed)
{
    if (convert(elements, count, type, (struct tt_packing){packed, .packs = true}) != TUTTI_OK)
        return TT_REFUSE("tutti_pack: %s", tutti_last_error());
    return TUTTI_OK;
}

tutti_status tutti_unpack(void *elements, size_t count, tutti_type type, const void *packed)
{
    if (convert(elements, count, type, (struct tt_packing){(char *)packed, .packs = false}) !=
        TUTTI_OK)
        return TT_REFUSE("tutti_unpack: %s", tutti_last_error());
    return TUTTI_OK;
}
