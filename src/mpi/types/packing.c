/* Moves elements between a datatype's layout and plain bytes. The host does that for the types that
 * could not be flattened. */
#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "mpi/types/buffers.h"

#define GIBIBYTE ((size_t)1 << 30)

/* Tutti's pairs lie as C's do, but it would write their padding, which is the program's. */
static void copy_pairs(const struct tt_mpi_type *type, char *to, const char *from, size_t count)
{
    size_t value = type->size - sizeof(int);
    size_t index_at = tt_round_up(value, sizeof(int));
    for (size_t i = 0; i < count; i++, to += type->extent, from += type->extent) {
        memcpy(to, from, value);
        memcpy(to + index_at, from + index_at, sizeof(int));
    }
}

static MPI_Datatype type_of_bytes(size_t bytes)
{
    MPI_Datatype parts[] = {tt_host.null_type, tt_host.packed};
    int counts[] = {(int)(bytes / GIBIBYTE), (int)(bytes % GIBIBYTE)};
    MPI_Aint places[] = {0, (MPI_Aint)(bytes - bytes % GIBIBYTE)};
    MPI_Datatype whole;
    tt_host.Type_contiguous((int)GIBIBYTE, tt_host.packed, &parts[0]);
    tt_host.Type_create_struct(2, counts, places, parts, &whole);
    tt_host.Type_commit(&whole);
    tt_host.Type_free(&parts[0]);
    return whole;
}

/* MPI_Pack stops at 2 GiB, and MPICH's refuses MPI_BOTTOM. A message to oneself does neither. */
static void convert_by_message(const struct tt_mpi_type *type, void *elements, char *packed,
                               int count, bool packs)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    MPI_Datatype bytes = type_of_bytes((size_t)count * type->size);
    pthread_mutex_lock(&lock);
    if (packs)
        tt_host.Sendrecv(elements, count, type->handle, 0, 0, packed, 1, bytes, 0, 0, tt_self(),
                         MPI_STATUS_IGNORE);
    else
        tt_host.Sendrecv(packed, 1, bytes, 0, 0, elements, count, type->handle, 0, 0, tt_self(),
                         MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&lock);
    tt_host.Type_free(&bytes);
}

static void convert(const struct tt_mpi_type *type, void *elements, char *packed, size_t count,
                    bool packs)
{
    size_t most = tt_max(INT_MAX / type->size, 1);
    for (size_t done = 0; done < count; done += most) {
        int batch = (int)tt_min(most, count - done);
        /* The sum is formed as an integer, because MPI_BOTTOM is a null pointer. */
        void *from = tt_pointer((uintptr_t)elements + done * (size_t)type->extent);
        char *to = packed + done * type->size;
        int room = (int)tt_min((size_t)batch * type->size, INT_MAX);
        int position = 0;
        if (type->size > INT_MAX || !from)
            convert_by_message(type, from, to, batch, packs);
        else if (packs)
            tt_host.Pack(from, batch, type->handle, to, room, &position, tt_self());
        else
            tt_host.Unpack(to, room, &position, from, batch, type->handle, tt_self());
    }
}

void tt_pack(const struct tt_mpi_type *type, void *elements, char *packed, size_t count,
             size_t pitch)
{
    if (pitch != type->size)
        copy_pairs(type, memset(packed, 0, count * pitch), elements, count);
    else if (type->layout)
        tt_tutti.pack(elements, count, type->layout, packed);
    else
        convert(type, elements, packed, count, true);
}

void tt_unpack(const struct tt_mpi_type *type, void *elements, char *packed, size_t count,
               size_t pitch)
{
    if (pitch != type->size)
        copy_pairs(type, elements, packed, count);
    else if (type->layout)
        tt_tutti.unpack(elements, count, type->layout, packed);
    else
        convert(type, elements, packed, count, false);
}
