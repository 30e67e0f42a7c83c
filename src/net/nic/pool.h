/* Registered buffers of one size. */
#ifndef TT_NET_NIC_POOL_H
#define TT_NET_NIC_POOL_H

#include "net/nic/library.h"

struct tt_pool {
    char *memory; /* NULL until it is open */
    struct ibv_mr *region;
    size_t size;
    int count;
    int free_count;
    char *free; /* each free buffer starts with a pointer to the next */
};

/* The buffers start out as zeros. The pool must be closed even if this fails. */
tutti_status tt_pool_open(struct tt_pool *pool, struct ibv_pd *pd, int count, size_t size,
                          int access);
void tt_pool_close(struct tt_pool *pool);
/* Makes all buffers free. */
void tt_pool_refill(struct tt_pool *pool);

/* The caller must know that a buffer is free. */
char *tt_pool_take(struct tt_pool *pool);
void tt_pool_give(struct tt_pool *pool, char *buffer);

#endif
