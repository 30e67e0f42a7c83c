/* The registration cache: it registers users' buffers, and keeps them while they stay valid.
 *
 * A buffer is pinned, and kept while its memory is watched, or on a GPU while its allocation lives.
 * On-demand paging is the fallback for memory that cannot be watched or pinned, since a page that
 * the NIC has to fault in stalls its whole queue pair.
 *
 * Any registration that contains a buffer serves to read it. But a remote key must reach nothing
 * beyond the buffer that the program passed. So a wider registration takes writes only through a
 * memory window, and where the device has none, the buffer is registered by itself. */
#ifndef TT_NET_NIC_REGISTRY_H
#define TT_NET_NIC_REGISTRY_H

#include "base/list.h"
#include "mem/watch.h"
#include "net/nic/rail.h"

struct tt_registration {
    struct tt_link link; /* the most recently used first */
    struct tt_range range;
    uint64_t allocation; /* on a GPU; else 0 */
    int access;          /* enum ibv_access_flags */
    bool is_kept;
    int users;
    struct ibv_mr *regions[TT_MAX_RAILS];
    struct tt_link windows;
};

struct tt_registry {
    struct tt_rail *rails;
    int rail_count;
    bool may_page; /* these two hold for all rails */
    bool has_windows;
    bool is_watching;
    int rank;
    const struct tt_heap *heap; /* it needs no watching; NULL if nothing is to be kept */
    struct tt_watcher watcher;
    struct tt_link all;
    size_t count;
    size_t bytes;
    uint64_t hits;
    uint64_t misses;
    uint64_t failures;
    uint64_t on_gpu; /* of the misses */
    uint64_t binds;
};

/* Drops the cache from the rails' features if the kernel cannot keep it true. */
void tt_registry_open(struct tt_registry *registry, struct tt_rail *rails, int count, int rank,
                      const struct tt_heap *heap);

/* Registers the region on the rails that are bits of `wanted`, unless it has been already. Returns
 * NULL, and marks the region as refused, if that fails or would cost more than copying. */
struct tt_registration *tt_registry_get(struct tt_registry *registry, struct tt_region *region,
                                        unsigned wanted);
/* The same for a region that peers are to write. It sets those rails' keys. */
bool tt_registry_get_keys(struct tt_registry *registry, struct tt_region *region, unsigned wanted,
                          uint32_t keys[TT_MAX_RAILS]);
void tt_registry_put(struct tt_registry *registry, struct tt_region *region, bool may_keep);
void tt_registry_forget(struct tt_registry *registry, struct tt_range range);
/* Drops the registrations of GPU memory that has been freed, since they keep it pinned. */
void tt_registry_sweep(struct tt_registry *registry);
/* Unpins all that is not in use, to make room. */
void tt_registry_shrink(struct tt_registry *registry);

/* memory_window.c. A window opens one range of a registration to peers. */
struct tt_memory_window;
/* Returns NULL if there is no memory. */
struct tt_memory_window *tt_memory_window_take(struct tt_registration *registration,
                                               struct tt_range range);
/* Binds it on that rail, unless it is bound already. */
bool tt_memory_window_key(struct tt_registry *registry, struct tt_memory_window *window, int rail,
                          uint32_t *key);
void tt_memory_window_put(struct tt_memory_window *window, bool may_keep);
void tt_memory_windows_close(struct tt_registration *registration);

/* gpu_direct.c */
struct ibv_mr *tt_register_device_memory(const struct tt_rail *rail, struct iovec data, int access);

#endif
