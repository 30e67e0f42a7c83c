#include "gpu/cuda/scratch.h"

#include <stdlib.h>

#define SMALLEST_BLOCK (64 * TT_KIB)
#define MOST_KEPT (1024 * TT_MIB)

/* Sizes within a quarter of each other share a block, which spares a program whose counts drift. */
static size_t size_class(size_t bytes)
{
    size_t grain = SMALLEST_BLOCK;
    while (grain < bytes / 8)
        grain *= 2;
    return tt_round_up(tt_max(bytes, 1), grain);
}

static void release(struct tt_scratch *block, bool is_alive)
{
    if (is_alive && block->kind == TT_PINNED_MEMORY)
        TT_CUDA(block->gpu->context, cuMemFreeHost, block->data);
    else if (is_alive)
        TT_CUDA(block->gpu->context, cuMemFree, block->data);
    tt_list_remove(&block->link);
    free(block);
}

/* Frees idle blocks, starting with those that have been idle longest. */
static void shrink(struct tt_gpu *gpu, size_t most)
{
    size_t kept = 0;
    TT_FOR_EACH (at, &gpu->idle_blocks)
        kept += TT_CONTAINER(at, struct tt_scratch, link)->bytes;
    TT_FOR_EACH (at, &gpu->idle_blocks) {
        struct tt_scratch *block = TT_CONTAINER(at, struct tt_scratch, link);
        if (kept <= most)
            return;
        kept -= block->bytes;
        release(block, true);
    }
}

static tutti_status allocate(struct tt_scratch *block)
{
    tt_cuda_context context = block->gpu->context;
    void **data = (void **)&block->data;
    if (block->kind == TT_PINNED_MEMORY)
        return TT_CUDA(context, cuMemHostAlloc, data, block->bytes, TT_CUDA_PORTABLE);
    return TT_CUDA(context, cuMemAlloc, data, block->bytes);
}

static struct tt_scratch *smallest_idle(const struct tt_gpu *gpu, enum tt_scratch_kind kind,
                                        size_t bytes)
{
    struct tt_scratch *best = NULL;
    TT_FOR_EACH (at, &gpu->idle_blocks) {
        struct tt_scratch *idle = TT_CONTAINER(at, struct tt_scratch, link);
        if (idle->kind == kind && idle->bytes >= bytes && (!best || idle->bytes <= best->bytes))
            best = idle;
    }
    return best;
}

tutti_status tt_scratch_take(struct tt_gpu *gpu, enum tt_scratch_kind kind, size_t bytes,
                             struct tt_scratch **block)
{
    *block = smallest_idle(gpu, kind, bytes);
    if (*block) {
        tt_list_remove(&(*block)->link);
        return TUTTI_OK;
    }
    struct tt_scratch *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("a GPU's scratch");
    *made = (struct tt_scratch){.gpu = gpu, .kind = kind, .bytes = size_class(bytes)};
    tutti_status status = allocate(made);
    if (status != TUTTI_OK) {
        shrink(gpu, 0);
        status = allocate(made);
    }
    if (status != TUTTI_OK) {
        free(made);
        return TT_FAIL(status, "no %zu bytes of %s memory: %s", bytes,
                       kind == TT_PINNED_MEMORY ? "pinned" : "device", tutti_last_error());
    }
    *block = made;
    return TUTTI_OK;
}

void tt_scratch_give_back(struct tt_scratch **block)
{
    if (!*block)
        return;
    struct tt_gpu *gpu = (*block)->gpu;
    tt_list_append(&gpu->idle_blocks, &(*block)->link);
    shrink(gpu, MOST_KEPT);
    *block = NULL;
}

void tt_scratch_close(struct tt_gpu *gpu, bool is_alive)
{
    TT_FOR_EACH (at, &gpu->idle_blocks)
        release(TT_CONTAINER(at, struct tt_scratch, link), is_alive);
}
