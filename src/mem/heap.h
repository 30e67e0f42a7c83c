/* The memory of tutti_alloc: one stretch of the node's arena, which each rank maps whole when it
 * first needs to. So an offset names a buffer to all of them. Any thread may call these. */
#ifndef TT_MEM_HEAP_H
#define TT_MEM_HEAP_H

#include <pthread.h>

#include "base/fork.h"
#include "mem/arena.h"

struct tt_heap {
    char *_Atomic base; /* NULL until it is mapped */
    size_t bytes;
    struct tt_arena *arena; /* made here, if the rank shares none */
    struct tt_copy_on_fork in_children;
    pthread_mutex_t lock;
    struct tt_link blocks; /* this rank's, in use or free, by offset */
};

void tt_heap_init(struct tt_heap *heap, struct tt_arena *arena);
void tt_heap_destroy(struct tt_heap *heap);
tutti_status tt_heap_map(struct tt_heap *heap);

tutti_status tt_heap_alloc(struct tt_heap *heap, size_t bytes, void **memory);
/* The size of the block in use that starts there, or 0. */
size_t tt_heap_block_bytes(struct tt_heap *heap, const void *memory);
/* Its pages go back to the system. */
void tt_heap_free(struct tt_heap *heap, void *memory);

/* 0 if it lies outside. */
static inline uint64_t tt_heap_offset(const struct tt_heap *heap, const void *memory)
{
    char *base = atomic_load_explicit(&heap->base, memory_order_acquire);
    uintptr_t offset = (uintptr_t)memory - (uintptr_t)base;
    return base && offset < heap->bytes ? offset : 0;
}

#endif
