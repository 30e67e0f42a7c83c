#include "net/nic/registry.h"

#include <errno.h>
#include <stdlib.h>

#include "gpu/cuda/driver.h"

#define MOST_BYTES (4096 * TT_MIB)
/* Registering and deregistering take system calls and commands to the NIC's firmware. For a single
 * call, that costs as much as copying this many bytes at both ends. */
#define WORTH_REGISTERING_ONCE (256 * TT_KIB)
enum {
    MOST_REGISTRATIONS = 1024
};

/* Older kernels share pinned pages with a forked child, and the parent then moves off them. */
static bool survives_fork(void)
{
    return tt_ibv.is_fork_initialized && tt_ibv.is_fork_initialized() == IBV_FORK_UNNEEDED;
}

void tt_registry_open(struct tt_registry *registry, struct tt_rail *rails, int count, int rank,
                      const struct tt_heap *heap)
{
    registry->rails = rails;
    registry->rail_count = count;
    registry->rank = rank;
    bool is_wanted = tt_rail_has(rails, TT_FEATURE_CACHE);
    registry->may_page = is_wanted;
    registry->has_windows = true;
    for (int i = 0; i < count; i++) {
        registry->may_page &= tt_rail_has(&rails[i], TT_FEATURE_ODP);
        registry->has_windows &= tt_rail_has(&rails[i], TT_FEATURE_MEMORY_WINDOWS);
    }
    registry->heap = is_wanted ? heap : NULL;
    registry->is_watching = is_wanted && survives_fork() && tt_watcher_open(&registry->watcher);
    for (int i = 0; i < count; i++) {
        if (!registry->is_watching && !registry->may_page)
            tt_rail_drop(&rails[i], TT_FEATURE_CACHE);
        if (!registry->may_page)
            tt_rail_drop(&rails[i], TT_FEATURE_ODP);
    }
}

/* ---- Dropping registrations ---- */

/* Takes a registration out of the cache. It is deregistered once its last user is done. */
static void retire(struct tt_registry *registry, struct tt_registration *registration)
{
    registration->is_kept = false;
    if (registration->users > 0)
        return;
    tt_memory_windows_close(registration);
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
    struct tt_link *at = registry->all.previous;
    while (at != &registry->all && (registry->count > most_count || registry->bytes > most_bytes)) {
        struct tt_registration *oldest = TT_CONTAINER(at, struct tt_registration, link);
        at = at->previous;
        if (oldest->users == 0)
            retire(registry, oldest);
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

/* ---- Finding and making them ---- */

static struct tt_range range_of(const struct tt_region *region)
{
    uintptr_t start = (uintptr_t)region->buffer.iov_base;
    return (struct tt_range){start, start + region->buffer.iov_len};
}

static bool has_key_for(const struct tt_registration *registration, struct tt_range range)
{
    return (registration->access & IBV_ACCESS_REMOTE_WRITE) &&
           tt_range_contains(range, registration->range);
}

static bool serves(const struct tt_registry *registry, const struct tt_registration *registration,
                   struct tt_range range, bool is_writable)
{
    bool can_narrow = registry->has_windows && (registration->access & IBV_ACCESS_MW_BIND);
    return tt_range_contains(registration->range, range) && registration->is_kept &&
           (!is_writable || can_narrow || has_key_for(registration, range));
}

static struct tt_registration *find(struct tt_registry *registry, const struct tt_region *region,
                                    uint64_t allocation)
{
    struct tt_range range = range_of(region);
    TT_FOR_EACH (at, &registry->all) {
        struct tt_registration *registration = TT_CONTAINER(at, struct tt_registration, link);
        if (serves(registry, registration, range, region->is_writable) &&
            registration->allocation == allocation)
            return registration;
    }
    return NULL;
}

static struct ibv_mr *register_on(struct tt_registry *registry, const struct tt_rail *rail,
                                  const struct tt_registration *wanted)
{
    struct iovec data = {tt_pointer(wanted->range.start), wanted->range.end - wanted->range.start};
    int access = wanted->access | tt_rail_ordering(rail);
    if (!wanted->allocation)
        return tt_ibv.reg_mr(rail->pd, data.iov_base, data.iov_len, access);
    struct ibv_mr *on_gpu = tt_register_device_memory(rail, data, access);
    registry->on_gpu += on_gpu != NULL;
    return on_gpu;
}

static bool register_on_rails(struct tt_registry *registry, struct tt_registration *registration,
                              unsigned wanted)
{
    for (int i = 0; i < registry->rail_count; i++) {
        if (!(wanted >> i & 1) || registration->regions[i])
            continue;
        registration->regions[i] = register_on(registry, &registry->rails[i], registration);
        if (!registration->regions[i])
            return false;
        registry->misses++;
    }
    return true;
}

/* The cached registrations that a new one makes needless would only pin their pages twice. */
static void retire_superseded(struct tt_registry *registry, const struct tt_registration *wider)
{
    TT_FOR_EACH (at, &registry->all) {
        struct tt_registration *other = TT_CONTAINER(at, struct tt_registration, link);
        bool is_writable = other->access & IBV_ACCESS_LOCAL_WRITE;
        if (other != wider && serves(registry, wider, other->range, is_writable))
            retire(registry, other);
    }
}

/* Makes a registration like `wanted`, or returns NULL with errno set. */
static struct tt_registration *add(struct tt_registry *registry, struct tt_registration wanted,
                                   unsigned rails)
{
    retire_idle(registry, MOST_REGISTRATIONS - 1, MOST_BYTES);
    struct tt_registration *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = wanted;
    tt_list_init(&made->windows);
    tt_list_append(&registry->all, &made->link);
    registry->count++;
    registry->bytes += made->range.end - made->range.start;
    if (register_on_rails(registry, made, rails)) {
        retire_superseded(registry, made);
        return made;
    }
    int cause = errno;
    retire(registry, made);
    errno = cause;
    return NULL;
}

/* The counts of a `v` call change, and the length of its buffer with them. So this registers as
 * much again behind it, which peers reach only through windows. */
static struct tt_registration *add_with_slack(struct tt_registry *registry,
                                              struct tt_registration wanted,
                                              struct tt_range mapping, unsigned rails)
{
    if ((wanted.access & IBV_ACCESS_REMOTE_WRITE) && !registry->has_windows)
        return NULL;
    wanted.range.end = tt_min(2 * wanted.range.end - wanted.range.start, mapping.end);
    wanted.access &= ~IBV_ACCESS_REMOTE_WRITE;
    return add(registry, wanted, rails);
}

/* A registration with on-demand paging follows the address space, so it always stays valid. mlx5
 * binds no window to one. */
static struct tt_registration *add_paged(struct tt_registry *registry,
                                         struct tt_registration wanted, unsigned rails)
{
    if (!registry->may_page || wanted.allocation)
        return NULL;
    wanted.access = (wanted.access & ~IBV_ACCESS_MW_BIND) | IBV_ACCESS_ON_DEMAND;
    wanted.is_kept = true;
    return add(registry, wanted, rails);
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

static struct tt_registration *make(struct tt_registry *registry, const struct tt_region *region,
                                    uint64_t allocation, unsigned rails)
{
    /* A source asks for no right at all, so that it may be read-only memory. */
    struct tt_registration wanted = {.range = range_of(region), .allocation = allocation};
    if (region->is_writable)
        wanted.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                        (registry->has_windows && !allocation ? IBV_ACCESS_MW_BIND : 0);
    /* The memory is watched before it is pinned, so that no change can fall in between. */
    struct tt_range mapping;
    bool is_stable =
        registry->heap && (allocation || tt_heap_offset(registry->heap, region->buffer.iov_base));
    bool is_watched =
        !is_stable && registry->is_watching && tt_watch(&registry->watcher, wanted.range, &mapping);
    wanted.is_kept = is_stable || is_watched;

    struct tt_registration *made = NULL;
    if (is_watched && region->may_grow)
        made = add_with_slack(registry, wanted, mapping, rails);
    if (!wanted.is_kept)
        made = add_paged(registry, wanted, rails);
    if (made || (!wanted.is_kept && !allocation && region->buffer.iov_len < WORTH_REGISTERING_ONCE))
        return made;
    made = add(registry, wanted, rails);
    if (made || region->is_shared)
        return made;
    tt_registry_shrink(registry);
    made = add(registry, wanted, rails);
    int cause = errno;
    if (!made)
        made = add_paged(registry, wanted, rails);
    if (!made)
        advise(registry, allocation, cause);
    return made;
}

/* Without the flag to flush, the driver only queues the work, and the NIC faults all the same. */
static void prefetch(const struct tt_registry *registry, const struct tt_region *region)
{
    const struct tt_registration *registration = region->registration;
    enum ibv_advise_mr_advice advice =
        region->is_writable ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE : IBV_ADVISE_MR_ADVICE_PREFETCH;
    struct tt_range range = range_of(region);
    for (int i = 0; i < registry->rail_count; i++) {
        for (uintptr_t at = range.start; at < range.end && registration->regions[i];) {
            struct ibv_sge piece = {at, (uint32_t)tt_min(range.end - at, 1024 * TT_MIB),
                                    registration->regions[i]->lkey};
            ibv_advise_mr(registry->rails[i].pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &piece, 1);
            at += piece.length;
        }
    }
}

static void take(struct tt_registry *registry, struct tt_region *region, unsigned rails)
{
    retire_changed(registry);
    uint64_t allocation = allocation_of(range_of(region));
    struct tt_registration *registration = find(registry, region, allocation);
    registry->hits += registration != NULL;
    if (!registration)
        registration = make(registry, region, allocation, rails);
    if (!registration)
        return;
    tt_list_remove(&registration->link);
    tt_list_append(registry->all.next, &registration->link); /* just before the first */
    registration->users++;
    region->registration = registration;
    if (registration->access & IBV_ACCESS_ON_DEMAND)
        prefetch(registry, region);
}

struct tt_registration *tt_registry_get(struct tt_registry *registry, struct tt_region *region,
                                        unsigned wanted)
{
    if (!region->registration && !region->is_refused)
        take(registry, region, wanted);
    region->is_refused = region->is_refused || !region->registration ||
                         !register_on_rails(registry, region->registration, wanted);
    return region->is_refused ? NULL : region->registration;
}

static bool find_key(struct tt_registry *registry, struct tt_region *region, int rail,
                     uint32_t *key)
{
    struct tt_registration *registration = region->registration;
    if (has_key_for(registration, range_of(region))) {
        *key = registration->regions[rail]->rkey;
        return true;
    }
    if (!region->window)
        region->window = tt_memory_window_take(registration, range_of(region));
    if (region->window && tt_memory_window_key(registry, region->window, rail, key))
        return true;
    /* From now on each buffer is registered by itself. */
    registry->has_windows = false;
    region->is_refused = true;
    return false;
}

bool tt_registry_get_keys(struct tt_registry *registry, struct tt_region *region, unsigned wanted,
                          uint32_t keys[TT_MAX_RAILS])
{
    bool has_all = tt_registry_get(registry, region, wanted) != NULL;
    for (int i = 0; i < registry->rail_count && has_all; i++)
        if (wanted >> i & 1)
            has_all = find_key(registry, region, i, &keys[i]);
    return has_all;
}

void tt_registry_put(struct tt_registry *registry, struct tt_region *region, bool may_keep)
{
    struct tt_registration *registration = region->registration;
    if (region->window)
        tt_memory_window_put(region->window, may_keep);
    region->registration = NULL;
    region->window = NULL;
    registration->users--;
    if (!may_keep || !registration->is_kept)
        retire(registry, registration);
}
