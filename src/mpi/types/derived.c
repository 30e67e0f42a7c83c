/* Keeps each derived type's flattened form from its first use until the host frees it.
 *
 * That is an attribute of the type, so it goes however the type does. Reading an attribute takes
 * the host's lock, so the latest ones are also found by their handles. */
#include <stdlib.h>

#include "mpi/types/types.h"

enum {
    RECENT_BITS = 10
};

/* A record is never freed, only used again, so a thread may look at a stale one's handle. */
struct record {
    _Atomic MPI_Datatype handle; /* 0 while it is spare */
    struct tt_mpi_type type;
    bool owns_layout;
    struct record *next_spare;
};

static struct record *_Atomic recent[1 << RECENT_BITS];
static int key = MPI_KEYVAL_INVALID;
static pthread_mutex_t attribute_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static struct record *spares;

static int never_copy(MPI_Datatype handle, int keyval, void *extra, void *value, void *copy,
                      int *copies)
{
    (void)handle;
    (void)keyval;
    (void)extra;
    (void)value;
    (void)copy;
    *copies = 0;
    return MPI_SUCCESS;
}

static int forget(MPI_Datatype handle, int keyval, void *value, void *extra)
{
    (void)handle;
    (void)keyval;
    (void)extra;
    struct record *record = value;
    record->handle = (MPI_Datatype){0};
    if (record->owns_layout)
        tt_tutti.type_free(record->type.layout);
    pthread_mutex_lock(&spare_lock);
    record->next_spare = spares;
    spares = record;
    pthread_mutex_unlock(&spare_lock);
    return MPI_SUCCESS;
}

void tt_derived_open(void)
{
    tt_host.Type_create_keyval(never_copy, forget, &key, NULL);
}

void tt_derived_close(void)
{
    tt_host.Type_free_keyval(&key);
    for (size_t i = 0; i < TT_LENGTH(recent); i++)
        recent[i] = NULL;
}

static struct record *take_spare(void)
{
    pthread_mutex_lock(&spare_lock);
    struct record *record = spares;
    if (record)
        spares = record->next_spare;
    pthread_mutex_unlock(&spare_lock);
    return record ? record : calloc(1, sizeof *record);
}

/* A layout that does not have the size and bounds that the host gives is not trusted. */
static void describe(struct record *record, MPI_Datatype handle)
{
    struct tt_mpi_type *type = &record->type;
    *type = tt_type_measure(handle);
    tutti_type flat = tt_flatten(handle);
    tutti_type_info info = {0};
    bool is_right =
        flat && tt_tutti.type_describe(flat, &info) == TUTTI_OK && info.size == type->size &&
        (type->size == 0 || (info.lowest >= type->lowest && info.highest <= type->highest));
    if (is_right) {
        type->lowest = info.lowest;
        type->highest = info.highest;
    }
    tt_type_set_layout(type, is_right ? flat : 0);
    /* Plain bytes spare each call the look at a derived type. */
    if (type->is_plain && type->size > 0 && type->size <= TT_WIDEST_ELEMENT)
        type->layout = tt_tutti.opaque_type(type->size);
    record->owns_layout = flat && type->layout == flat;
    if (flat && !record->owns_layout)
        tt_tutti.type_free(flat);
}

static struct record *look_up(MPI_Datatype handle)
{
    struct record *record = NULL;
    int is_found = 0;
    tt_host.Type_get_attr(handle, key, &record, &is_found);
    if (is_found)
        return record;
    record = take_spare();
    if (!record)
        return NULL;
    describe(record, handle);
    tt_host.Type_set_attr(handle, key, record);
    record->handle = handle;
    return record;
}

const struct tt_mpi_type *tt_derived_find(MPI_Datatype handle)
{
    static const struct tt_mpi_type none = {.layout = TUTTI_U8, .is_contiguous = true};
    if (!handle || handle == tt_host.null_type)
        return &none;
    struct record *_Atomic *place =
        &recent[(uint32_t)(uintptr_t)handle * UINT32_C(0x9e3779b1) >> (32 - RECENT_BITS)];
    struct record *record = *place;
    if (record && record->handle == handle)
        return &record->type;
    pthread_mutex_lock(&attribute_lock);
    record = look_up(handle);
    pthread_mutex_unlock(&attribute_lock);
    *place = record;
    return record ? &record->type : NULL;
}
