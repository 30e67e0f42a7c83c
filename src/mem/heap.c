#include "mem/heap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* A freed block serves only its own rank again, so addresses must outnumber the memory. */
enum {
    TIMES_THE_MEMORY = 8
};

struct block {
    struct tt_link link;
    uint64_t offset;
    size_t bytes;
    bool is_free;
};

static struct block *block_at(struct tt_link *link)
{
    return TT_CONTAINER(link, struct block, link);
}

void tt_heap_init(struct tt_heap *heap, struct tt_arena *arena)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    *heap = (struct tt_heap){.bytes = TIMES_THE_MEMORY * memory, .arena = arena};
    pthread_mutex_init(&heap->lock, NULL);
    tt_list_init(&heap->blocks);
}

void tt_heap_destroy(struct tt_heap *heap)
{
    TT_FOR_EACH (at, &heap->blocks)
        free(block_at(at));
    tt_copy_on_fork_deregister(&heap->in_children);
    if (heap->base)
        munmap(heap->base, heap->bytes);
    pthread_mutex_destroy(&heap->lock);
}

static tutti_status map(struct tt_heap *heap)
{
    struct tt_arena *arena = heap->arena;
    struct rlimit limit;
    if (heap->base)
        return TUTTI_OK;
    /* Communicators that are made later lie beyond it in the file. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur / 2 < heap->bytes)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "the file size limit (ulimit -f) is too low");
    if (!arena->header) {
        tt_arena_close(arena);
        TT_TRY(tt_arena_create(arena));
    }
    tt_arena_reserve_once(arena, &arena->header->heap, heap->bytes);
    char *base = mmap(NULL, heap->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                      arena->fd, (off_t)arena->header->heap);
    if (base == MAP_FAILED)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot map %zu GiB of addresses (see ulimit -v): %s",
                       heap->bytes >> 30, tt_errno_text(errno));
    madvise(base, heap->bytes, MADV_DONTDUMP);
    tt_copy_on_fork_register(&heap->in_children, base, heap->bytes, arena->fd, arena->header->heap);
    heap->base = base;
    return TUTTI_OK;
}

tutti_status tt_heap_map(struct tt_heap *heap)
{
    if (heap->base)
        return TUTTI_OK;
    pthread_mutex_lock(&heap->lock);
    tutti_status status = map(heap);
    pthread_mutex_unlock(&heap->lock);
    return status;
}

static bool reuse(struct tt_heap *heap, struct block *wanted)
{
    TT_FOR_EACH (at, &heap->blocks) {
        struct block *spare = block_at(at);
        if (!spare->is_free || spare->bytes < wanted->bytes)
            continue;
        wanted->offset = spare->offset;
        spare->offset += wanted->bytes;
        spare->bytes -= wanted->bytes;
        tt_list_append(at, &wanted->link); /* just before it */
        if (spare->bytes == 0) {
            tt_list_remove(at);
            free(spare);
        }
        return true;
    }
    return false;
}

/* The first page stays unused, so that no offset is 0. */
static tutti_status take(struct tt_heap *heap, struct block *wanted)
{
    TT_TRY(map(heap));
    if (reuse(heap, wanted))
        return TUTTI_OK;
    struct tt_arena_header *header = heap->arena->header;
    uint64_t used = header->heap_used;
    do {
        wanted->offset = tt_whole_pages(1) + used;
        if (wanted->offset + wanted->bytes > heap->bytes)
            return TT_FAIL(TUTTI_ERR_RESOURCE, "the node's ranks have used up its addresses");
    } while (!atomic_compare_exchange_weak(&header->heap_used, &used, used + wanted->bytes));
    TT_TRY(tt_arena_grow(heap->arena, header->heap + wanted->offset + wanted->bytes));
    tt_list_append(&heap->blocks, &wanted->link);
    return TUTTI_OK;
}

tutti_status tt_heap_alloc(struct tt_heap *heap, size_t bytes, void **memory)
{
    if (bytes > heap->bytes / TIMES_THE_MEMORY)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "%zu bytes are more than this node has", bytes);
    struct block *block = malloc(sizeof *block);
    if (!block)
        return TT_NO_MEMORY("a block's record");
    *block = (struct block){.bytes = tt_whole_pages(tt_max(bytes, 1))};
    pthread_mutex_lock(&heap->lock);
    tutti_status status = take(heap, block);
    if (status == TUTTI_OK)
        *memory = heap->base + block->offset;
    else
        free(block);
    pthread_mutex_unlock(&heap->lock);
    return status;
}

static struct block *find(struct tt_heap *heap, const void *memory)
{
    TT_FOR_EACH (at, &heap->blocks)
        if (!block_at(at)->is_free && block_at(at)->offset == tt_heap_offset(heap, memory))
            return block_at(at);
    return NULL;
}

size_t tt_heap_block_bytes(struct tt_heap *heap, const void *memory)
{
    pthread_mutex_lock(&heap->lock);
    const struct block *block = find(heap, memory);
    size_t bytes = block ? block->bytes : 0;
    pthread_mutex_unlock(&heap->lock);
    return bytes;
}

static void join_with_next(struct tt_heap *heap, struct tt_link *link)
{
    if (link == &heap->blocks || link->next == &heap->blocks)
        return;
    struct block *first = block_at(link);
    struct block *second = block_at(link->next);
    if (!first->is_free || !second->is_free || first->offset + first->bytes != second->offset)
        return;
    first->bytes += second->bytes;
    tt_list_remove(&second->link);
    free(second);
}

void tt_heap_free(struct tt_heap *heap, void *memory)
{
    pthread_mutex_lock(&heap->lock);
    struct block *block = find(heap, memory);
    if (block) {
        if (madvise(memory, block->bytes, MADV_REMOVE) != 0)
            memset(memory, 0, block->bytes);
        block->is_free = true;
        join_with_next(heap, &block->link);
        join_with_next(heap, block->link.previous);
    }
    pthread_mutex_unlock(&heap->lock);
}
