#include "gpu/cuda/mapping.h"

#include <stdlib.h>

#include "base/clock.h"

/* A mapping is closed after this long without use. Mapping again takes a thousandth of that. */
#define LONGEST_IDLE TT_SECOND

enum {
    MOST_MAPPINGS = 256
};

tutti_status tt_export(const struct tt_allocation *allocation, const char *buffer,
                       struct tt_export *exported)
{
    *exported = (struct tt_export){allocation->id, (uintptr_t)allocation->start, allocation->bytes,
                                   .offset = (uintptr_t)buffer - (uintptr_t)allocation->start};
    return TT_CUDA(allocation->context, cuIpcGetMemHandle, &exported->handle, allocation->start);
}

static void drop(struct tt_mapping *mapping, bool is_alive)
{
    if (is_alive)
        TT_CUDA(mapping->context, cuIpcCloseMemHandle, mapping->start);
    tt_list_remove(&mapping->link);
    free(mapping);
}

static bool has_taken_place_of(const struct tt_export *newer, const struct tt_export *older)
{
    return newer->start < older->start + older->bytes && older->start < newer->start + newer->bytes;
}

static void make_room(struct tt_gpu *gpu, int owner, const struct tt_export *exported)
{
    int count = 0;
    TT_FOR_EACH (at, &gpu->mappings)
        count++;
    TT_FOR_EACH (at, &gpu->mappings) {
        struct tt_mapping *mapping = TT_CONTAINER(at, struct tt_mapping, link);
        bool is_stale = mapping->owner == owner && has_taken_place_of(exported, &mapping->original);
        if (mapping->users == 0 && (is_stale || count >= MOST_MAPPINGS)) {
            drop(mapping, true);
            count--;
        }
    }
}

static tutti_status open_mapping(struct tt_gpu *gpu, int owner, const struct tt_export *exported,
                                 struct tt_mapping **mapping)
{
    make_room(gpu, owner, exported);
    struct tt_mapping *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("a mapping of device memory");
    *made = (struct tt_mapping){.context = gpu->context, .owner = owner, .original = *exported};
    tutti_status status = TT_CUDA(gpu->context, cuIpcOpenMemHandle, (void **)&made->start,
                                  exported->handle, TT_CUDA_ENABLE_PEER_ACCESS);
    if (status == TUTTI_OK)
        *mapping = made;
    else
        free(made);
    return status;
}

tutti_status tt_mapping_get(struct tt_gpu *gpu, int owner, const struct tt_export *exported,
                            struct tt_mapping **mapping)
{
    *mapping = NULL;
    TT_FOR_EACH (at, &gpu->mappings) {
        struct tt_mapping *known = TT_CONTAINER(at, struct tt_mapping, link);
        if (known->owner == owner && known->original.id == exported->id)
            *mapping = known;
    }
    if (*mapping)
        tt_list_remove(&(*mapping)->link);
    else
        TT_TRY(open_mapping(gpu, owner, exported, mapping));
    tt_list_append(&gpu->mappings, &(*mapping)->link);
    (*mapping)->users++;
    return TUTTI_OK;
}

void tt_mapping_put(struct tt_mapping *mapping)
{
    mapping->users--;
    mapping->used_at = tt_now();
}

void tt_mappings_collect_idle(struct tt_link *gpus, struct tt_link *idle)
{
    tt_list_init(idle);
    TT_FOR_EACH (link, gpus) {
        struct tt_gpu *gpu = TT_CONTAINER(link, struct tt_gpu, link);
        TT_FOR_EACH (at, &gpu->mappings) {
            struct tt_mapping *mapping = TT_CONTAINER(at, struct tt_mapping, link);
            if (mapping->users > 0 || tt_now() - mapping->used_at < LONGEST_IDLE ||
                !tt_gpu_is_alive(gpu))
                continue;
            tt_list_remove(at);
            tt_list_append(idle, at);
        }
    }
}

void tt_mappings_close_idle(struct tt_link *idle)
{
    /* Without this, the thread would spoil a graph that the program is capturing. */
    tt_cuda.cuThreadExchangeStreamCaptureMode(&(int){TT_CUDA_RELAXED_CAPTURE});
    TT_FOR_EACH (at, idle)
        drop(TT_CONTAINER(at, struct tt_mapping, link), true);
}

void tt_mappings_close(struct tt_gpu *gpu, bool is_alive)
{
    TT_FOR_EACH (at, &gpu->mappings)
        drop(TT_CONTAINER(at, struct tt_mapping, link), is_alive);
}
