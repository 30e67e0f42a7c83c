#include "net/nic/registry.h"

#include <errno.h>
#include <stdlib.h>

#include "gpu/cuda/driver.h"

#define MOST_BYTES (4096 * TT_MIB)
enum {
    MOST_REGISTRATIONS = 4096
};

/* Older kernels share pinned pages with a forked child, and the parent then moves off them. */
static bool survives_fork(void)
{
    return tt_ibv.is_fork_initialized && tt_ibv.is_fork_initialized() == IBV_FORK_UNNEEDED;
}

void tt_registry_open(struct tt_registry *registry, struct tt_rail *rails, int count, int rank,
                      const struct tt_heap *heap)
{
    registry->rank = rank;
    registry->is_paged = true;
    for (int i = 0; i < count; i++)
        registry->is_paged &= tt_rail_has(&rails[i], TT_FEATURE_ODP);
    bool is_wanted = tt_rail_has(rails, TT_FEATURE_CACHE);
    registry->heap = is_wanted ? heap : NULL;
    registry->is_watching =
        is_wanted && !registry->is_paged && survives_fork() && tt_watcher_open(&registry->watcher);
    registry->may_keep = is_wanted && (registry->is_paged || registry->is_watching);
    for (int i = 0; i < count; i++) {
        if (!registry->may_keep)
            tt_rail_drop(&rails[i], TT_FEATURE_CACHE);
        if (!registry->is_paged)
            tt_rail_drop(&rails[i], TT_FEATURE_ODP);
    }
}

static struct tt_registration **bucket_of(struct tt_registry *registry, struct tt_range range)
{
    return &registry
                ->buckets[(range.start * UINT64_C(0x9e3779b97f4a7c15) >> 40) % TT_REGISTRY_BUCKETS];
}

/* Takes a registration out of the cache. It is deregistered once its last user is done. */
static void retire(struct tt_registry *registry, struct tt_registration *registration)
{
    if (registration->is_kept) {
        struct tt_registration **link = bucket_of(registry, registration->range);
        while (*link != registration)
            link = &(*link)->next_in_bucket;
        *link = registration->next_in_bucket;
        registration->is_kept = false;
    }
    if (registration->users > 0)
        return;
    for (int i = 0; i < TT_MAX_RAILS; i++)
        if (registration->regions[i])
            tt_ibv.dereg_mr(registration->regions[i]);
    registry->count--;
    registry->bytes -= registration->range.end - registration->range.start;
    tt_list_remove(&registration->link);
    free(registration);
}

void tt_registry_forget(struct tt_registry *registry, struct tt_range range)
{
    TT_FOR_EACH (at, &registry->all) {
        struct tt_registration *registration = TT_CONTAINER(at, struct tt_registration, link);
        if (tt_ranges_overlap(registration->range, range))
            retire(registry, registration);
    }
}

static void retire_changed(struct tt_registry *registry)
{
    for (struct tt_range changed;
         registry->is_watching && tt_watcher_next(&registry->watcher, &changed);)
        tt_registry_forget(registry, changed);
}

static void retire_idle(struct tt_registry *registry, size_t most_count, size_t most_bytes)
{
    TT_FOR_EACH (at, &registry->all) {
        struct tt_registration *registration = TT_CONTAINER(at, struct tt_registration, link);
        if (registry->count <= most_count && registry->bytes <= most_bytes)
            return;
        if (registration->users == 0)
            retire(registry, registration);
    }
}

void tt_registry_shrink(struct tt_registry *registry)
{
    retire_idle(registry, 0, 0);
}

static uint64_t allocation_of(struct tt_range range)
{
    return tt_gpu_allocation_at(tt_pointer(range.start)).id;
}

void tt_registry_sweep(struct tt_registry *registry)
{
    if (registry->on_gpu == 0)
        return;
    TT_FOR_EACH (at, &registry->all) {
        struct tt_registration *registration = TT_CONTAINER(at, struct tt_registration, link);
        if (registration->allocation &&
            registration->allocation != allocation_of(registration->range))
            retire(registry, registration);
    }
}

static struct tt_registration *find_or_add(struct tt_registry *registry, struct tt_range range,
                                           bool is_target)
{
    struct tt_registration **bucket = bucket_of(registry, range);
    struct tt_registration *found = *bucket;
    while (found && (found->range.start != range.start || found->range.end != range.end ||
                     found->is_target != is_target))
        found = found->next_in_bucket;
    uint64_t allocation = allocation_of(range);
    if (found && found->allocation == allocation) {
        tt_list_remove(&found->link);
        return found;
    }
    if (found)
        retire(registry, found);
    retire_idle(registry, MOST_REGISTRATIONS - 1, MOST_BYTES);
    found = calloc(1, sizeof *found);
    if (!found)
        return NULL;
    found->range = range;
    found->is_target = is_target;
    found->allocation = allocation;
    /* The memory is watched before it is pinned, so that no change can fall in between. */
    found->is_kept =
        (registry->heap &&
         (allocation || tt_heap_offset(registry->heap, tt_pointer(range.start)))) ||
        (registry->may_keep && (registry->is_paged || tt_watch(&registry->watcher, range)));
    if (found->is_kept) {
        found->next_in_bucket = *bucket;
        *bucket = found;
    }
    registry->count++;
    registry->bytes += range.end - range.start;
    return found;
}

static struct ibv_mr *register_on(struct tt_registry *registry, const struct tt_rail *rail,
                                  struct iovec data, const struct tt_registration *wanted)
{
    bool is_target = wanted->is_target;
    /* A source asks for no right at all, so that it may be read-only memory. */
    int access = is_target ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
    if (wanted->allocation) {
        struct ibv_mr *on_gpu = tt_register_device_memory(rail, data, access);
        registry->on_gpu += on_gpu != NULL;
        return on_gpu;
    }
    access |= registry->is_paged ? IBV_ACCESS_ON_DEMAND : 0;
    struct ibv_mr *region = tt_ibv.reg_mr(rail->pd, data.iov_base, data.iov_len, access);
    if (!region) {
        tt_registry_shrink(registry);
        region = tt_ibv.reg_mr(rail->pd, data.iov_base, data.iov_len, access);
    }
    /* One prefetch of all pages spares a fault for each. The driver may ignore it. */
    if (region && registry->is_paged)
        ibv_advise_mr(
            rail->pd,
            is_target ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE : IBV_ADVISE_MR_ADVICE_PREFETCH, 0,
            &(struct ibv_sge){(uintptr_t)data.iov_base, (uint32_t)tt_min(data.iov_len, INT32_MAX),
                              region->lkey},
            1);
    return region;
}

static void advise(struct tt_registry *registry, bool is_on_gpu, int cause)
{
    registry->failures++;
    /* The limit is the same on all ranks, and one line is enough. */
    if (registry->failures > 1 || registry->rank != 0)
        return;
    tt_ibv_fail("ibv_reg_mr", cause);
    tt_say("large messages are copied, which is slower: %s%s", tutti_last_error(),
           is_on_gpu ? "; GPU memory needs dma-buf support or nvidia-peermem" : "");
}

struct tt_registration *tt_registry_get(struct tt_registry *registry, struct iovec data,
                                        bool is_target, const struct tt_rail *rails,
                                        unsigned wanted)
{
    retire_changed(registry);
    struct tt_registration *registration = find_or_add(
        registry,
        (struct tt_range){(uintptr_t)data.iov_base, (uintptr_t)data.iov_base + data.iov_len},
        is_target);
    if (!registration)
        return NULL;
    tt_list_append(&registry->all, &registration->link);
    registration->users++;
    for (int i = 0; i < TT_MAX_RAILS; i++) {
        if (!(wanted >> i & 1))
            continue;
        *(registration->regions[i] ? &registry->hits : &registry->misses) += 1;
        if (!registration->regions[i])
            registration->regions[i] = register_on(registry, &rails[i], data, registration);
        if (!registration->regions[i]) {
            advise(registry, registration->allocation, errno);
            tt_registry_put(registry, registration, false);
            return NULL;
        }
    }
    return registration;
}

void tt_registry_put(struct tt_registry *registry, struct tt_registration *registration,
                     bool may_keep)
{
    registration->users--;
    if (!may_keep || !registration->is_kept)
        retire(registry, registration);
}
