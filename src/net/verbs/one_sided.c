/* Windows and barrier counters. Atomics are atomic only within one NIC, so all requests for a
 * window or counter go through its owner's first rail. Their data is staged in the rail's pool. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "net/verbs/state.h"

enum {
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
    SET_BYTES = TT_COUNTER_WORDS * sizeof(uint64_t),
    COUNTER_BYTES = TT_COUNTER_SETS * SET_BYTES,
};

static const char zeros[SET_BYTES];

static void deregister(struct tt_target_memory *target)
{
    if (target->region)
        tt_ibv.dereg_mr(target->region);
    if (target->device_memory)
        ibv_free_dm(target->device_memory);
    *target = (struct tt_target_memory){NULL, NULL};
}

/* A NIC has little memory, and all its processes share that, so this may well fail. */
static void try_device_memory(const struct tt_rail *rail, size_t bytes,
                              struct tt_target_memory *target)
{
    struct ibv_alloc_dm_attr wanted = {.length = tt_round_up(bytes, sizeof zeros),
                                       .log_align_req = 3};
    if (!tt_rail_has(rail, TT_FEATURE_DEVICE_MEMORY) || wanted.length > rail->limits.max_dm_size)
        return;
    target->device_memory = ibv_alloc_dm(rail->device, &wanted);
    bool is_zeroed = target->device_memory != NULL;
    for (size_t at = 0; at < wanted.length && is_zeroed; at += sizeof zeros)
        is_zeroed = ibv_memcpy_to_dm(target->device_memory, at, zeros, sizeof zeros) == 0;
    if (is_zeroed)
        target->region = ibv_reg_dm_mr(rail->pd, target->device_memory, 0, wanted.length,
                                       ALL_RIGHTS | IBV_ACCESS_ZERO_BASED);
    if (!target->region)
        deregister(target);
}

static bool register_memory(struct tt_verbs *verbs, struct iovec host, bool prefers_device,
                            struct tt_target_memory *target, struct tt_window_key *key)
{
    if (prefers_device)
        try_device_memory(verbs->rails, host.iov_len, target);
    for (int attempt = 0; attempt < 2 && !target->region; attempt++) {
        if (attempt > 0)
            tt_registry_shrink(&verbs->registry);
        target->region = tt_ibv.reg_mr(verbs->rails->pd, host.iov_base, host.iov_len, ALL_RIGHTS);
    }
    if (target->region)
        *key = (struct tt_window_key){target->device_memory ? 0 : (uintptr_t)host.iov_base,
                                      target->region->rkey, true, target->device_memory != NULL};
    return target->region != NULL;
}

static void *open_window(struct tt_transport *self, struct iovec host, bool prefers_device,
                         struct tt_window_key *key)
{
    struct tt_target_memory *target = calloc(1, sizeof *target);
    if (target && register_memory(tt_verbs_of(self), host, prefers_device, target, key))
        return target;
    free(target);
    return NULL;
}

static void close_window(struct tt_transport *self, void *window)
{
    (void)self;
    deregister(window);
    free(window);
}

static size_t start_access(struct tt_transport *self, const struct tt_access *access,
                           const struct tt_window_key *key, struct tt_tracker *tracker)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD,
                                                 IBV_WR_ATOMIC_CMP_AND_SWP};
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_remote *remote = tt_remote_get(verbs, access->peer);
    if (remote && remote->has_broken && !tt_path_may_exist(remote, 0)) {
        *tracker = (struct tt_tracker){tracker->pending, true, tracker->is_abandoned, access->peer};
        return 0;
    }
    struct tt_queue *queue = NULL;
    struct tt_path *path = remote ? tt_path_best(remote, 0, &queue) : NULL;
    if (!path || tt_queue_room(queue) < 2 || path->rail->sends.free_count == 0)
        return 0;
    struct tt_pool *pool = &path->rail->sends;
    char *buffer = tt_pool_take(pool);
    uint32_t bytes = (uint32_t)tt_min(access->bytes, pool->size);
    struct tt_work work = {
        path,
        opcodes[access->kind],
        .data = {(uintptr_t)buffer, bytes, pool->region->lkey},
        .address = key->address + access->offset,
        .key = key->key,
        .operand = access->operand,
        .desired = access->desired,
        .buffer = buffer,
        .result = access->data,
        .tracker = tracker,
    };
    tracker->pending++;
    tracker->peer = tracker->has_failed ? tracker->peer : access->peer;
    verbs->tally.atomics += access->kind >= TT_FETCH_ADD;
    if (access->kind != TT_PUT) {
        tt_queue_post(queue, &work, 1);
        return bytes;
    }
    /* A write is acknowledged before it is sure to be in memory, so a read follows to flush it. */
    memcpy(buffer, access->data, bytes);
    struct tt_work pair[] = {
        {path, IBV_WR_RDMA_WRITE, .data = work.data, .address = work.address, .key = work.key},
        work};
    pair[1].opcode = IBV_WR_RDMA_READ;
    pair[1].data.length = 1;
    pair[1].result = NULL;
    tt_queue_post(queue, pair, 2);
    return bytes;
}

static size_t offset_of(int set, int word)
{
    return (size_t)(set - 1) * SET_BYTES + (size_t)word * sizeof(uint64_t);
}

static int take_counters(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    int set = __builtin_ctz(~verbs->counter_sets) + 1;
    /* An add that a broken path has lost could not be repeated. */
    if (set > TT_COUNTER_SETS || !verbs->counters.region ||
        tt_rail_has(verbs->rails, TT_FEATURE_FAILOVER))
        return 0;
    memset((char *)verbs->host_counters + offset_of(set, 0), 0, SET_BYTES);
    verbs->counter_sets |= 1U << (set - 1);
    return set;
}

static void return_counters(struct tt_transport *self, int set)
{
    tt_verbs_of(self)->counter_sets &= ~(1U << (set - 1));
}

static uint64_t read_counter(struct tt_transport *self, int set, int word)
{
    const struct tt_verbs *verbs = tt_verbs_of(self);
    return atomic_load_explicit(
        (_Atomic uint64_t *)&verbs->host_counters[offset_of(set, word) / sizeof(uint64_t)],
        memory_order_acquire);
}

static bool add_to_counter(struct tt_transport *self, int peer, int set, int word, uint64_t addend)
{
    struct tt_remote *remote = tt_remote_get(tt_verbs_of(self), peer);
    struct tt_access add = {TT_FETCH_ADD, peer, offset_of(set, word), .bytes = sizeof addend,
                            .operand = addend};
    /* An add waits for the previous one, since it may take another queue and overtake it. */
    return remote && remote->counter_adds.pending == 0 &&
           start_access(self, &add, &remote->address.counters, &remote->counter_adds) > 0;
}

static bool is_adding(struct tt_transport *self, int peer)
{
    const struct tt_remote *remote = tt_verbs_of(self)->contacts[peer].remote;
    return remote && remote->counter_adds.pending > 0;
}

void tt_one_sided_open(struct tt_verbs *verbs, struct tt_window_key *counters)
{
    static const struct tt_one_sided_ops ops = {open_window,    close_window,    start_access,
                                                take_counters,  return_counters, read_counter,
                                                add_to_counter, is_adding};
    for (int i = 0; i < verbs->rail_count; i++)
        if (!tt_rail_has(&verbs->rails[i], TT_FEATURE_ATOMICS))
            return;
    verbs->base.one_sided = &ops;
    void *host =
        mmap(NULL, COUNTER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host == MAP_FAILED)
        return;
    madvise(host, COUNTER_BYTES, MADV_DONTFORK);
    verbs->host_counters = host;
    /* Their owner polls them, and each read of device memory would cross the bus. */
    register_memory(verbs, (struct iovec){host, COUNTER_BYTES}, false, &verbs->counters, counters);
}

void tt_one_sided_close(struct tt_verbs *verbs)
{
    deregister(&verbs->counters);
    if (verbs->host_counters)
        munmap(verbs->host_counters, COUNTER_BYTES);
}
