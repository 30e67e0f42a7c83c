/* The registration cache: it registers users' buffers, and keeps them while they stay valid.
 *
 * A registration with on-demand paging follows the address space, so it always stays valid. A
 * pinned one is kept only while its memory is watched, and one of GPU memory while its allocation
 * lives. Each covers just the bytes of one transfer. */
#ifndef TT_NET_NIC_REGISTRY_H
#define TT_NET_NIC_REGISTRY_H

#include "base/list.h"
#include "mem/watch.h"
#include "net/nic/rail.h"

enum {
    TT_REGISTRY_BUCKETS = 1024
};

struct tt_registration {
    struct tt_link link; /* the least recently used first */
    struct tt_registration *next_in_bucket;
    struct tt_range range;
    uint64_t allocation; /* on a GPU; else 0 */
    bool is_target;
    bool is_kept; /* it is in a bucket */
    int users;
    struct ibv_mr *regions[TT_MAX_RAILS];
};

struct tt_registry {
    bool may_keep;
    bool is_paged; /* on all rails */
    bool is_watching;
    int rank;
    const struct tt_heap *heap; /* it needs no watching; NULL if nothing is to be kept */
    struct tt_watcher watcher;
    struct tt_link all;
    struct tt_registration *buckets[TT_REGISTRY_BUCKETS];
    size_t count;
    size_t bytes;
    uint64_t hits;
    uint64_t misses;
    uint64_t failures;
    uint64_t on_gpu; /* of the misses */
};

/* Drops the cache from the rails' features if the kernel cannot keep it true. */
void tt_registry_open(struct tt_registry *registry, struct tt_rail *rails, int count, int rank,
                      const struct tt_heap *heap);

/* Registers `data` on the rails that are bits of `wanted`. Returns NULL if that fails. */
struct tt_registration *tt_registry_get(struct tt_registry *registry, struct iovec data,
                                        bool is_target, const struct tt_rail *rails,
                                        unsigned wanted);
void tt_registry_put(struct tt_registry *registry, struct tt_registration *registration,
                     bool may_keep);
void tt_registry_forget(struct tt_registry *registry, struct tt_range range);
/* Drops the registrations of GPU memory that has been freed, since they keep it pinned. */
void tt_registry_sweep(struct tt_registry *registry);
/* Unpins all that is not in use, to make room. */
void tt_registry_shrink(struct tt_registry *registry);

/* gpu_direct.c */
struct ibv_mr *tt_register_device_memory(const struct tt_rail *rail, struct iovec data, int access);

#endif
